/* Blocking client libraries in three ways: inside weft_intercept, through weft_blocking, and with a
 * thread for each connection. tests/examples/databases.py starts the servers:
 *
 *     databases.py clients-weft {WORK TASKS CALLS_EACH intercept|blocking|threads}...
 *
 * The work is `hiredis` (PING), `libpq` (SELECT 1), `slow` (connect, and a call of 0.5 s) or
 * `timeout` (that call under a timeout of 50 ms). Each case prints one line of JSON. */
#include <hiredis/hiredis.h>
#include <libpq-fe.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/intercept.h>
#include <weft/weft.h>

struct user {
    redisContext *redis;
    PGconn *postgres;
    pthread_t thread;
    int64_t took;
};

static struct {
    const char *work, *way;
    long tasks, calls;
    int redis_port;
    struct user *users;
    weft_fn *call;                     /* one call of the library, on a struct user */
    int (*through)(weft_fn *, void *); /* how a task makes it */
    int64_t timeout;
    atomic_long failures;
    int threads_before, threads_after;
    double seconds, cpu_seconds;
} run;

static void die(const char *what) {
    fprintf(stderr, "clients-weft: %s\n", what);
    exit(1);
}

static int ask_redis(redisContext *redis, const char *command) {
    redisReply *reply = redisCommand(redis, command);
    int result = reply && reply->type != REDIS_REPLY_ERROR ? 0 : -EIO;
    if (reply) freeReplyObject(reply);
    return result;
}

static int connect_and_wait(void *arg) {
    struct user *user = arg;
    if (!user->redis) user->redis = redisConnect("127.0.0.1", run.redis_port);
    return ask_redis(user->redis, "BLPOP nothing 0.5");
}

static int ping(void *user) {
    return ask_redis(((struct user *)user)->redis, "PING");
}

static int select_one(void *user) {
    PGresult *result = PQexec(((struct user *)user)->postgres, "SELECT 1");
    int error = PQresultStatus(result) == PGRES_TUPLES_OK ? 0 : -EIO;
    PQclear(result);
    return error;
}

static int call_directly(weft_fn *call, void *user) {
    return call(user);
}

static int use(void *arg) {
    struct user *user = arg;
    int64_t start = weft_now();
    WEFT_TIMEOUT(run.timeout);
    for (long i = 0; i < run.calls; i++)
        if (run.through(run.call, user) != 0) run.failures++;
    user->took = weft_now() - start;
    return 0;
}

static void *use_on_thread(void *user) {
    use(user);
    return NULL;
}

static int count_threads(void) {
    char line[128];
    long count = 0;
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "Threads:", 8) == 0) count = strtol(line + 8, NULL, 10);
    if (status) fclose(status);
    return (int)count;
}

static double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int measure(void *unused) {
    (void)unused;
    run.threads_before = count_threads();
    int64_t start = weft_now();
    double cpu = cpu_seconds();
    if (run.through == call_directly) {
        for (struct user *user = run.users; user < run.users + run.tasks; user++)
            if (pthread_create(&user->thread, NULL, use_on_thread, user)) die("no more threads");
        run.threads_after = count_threads();
        for (long i = 0; i < run.tasks; i++) pthread_join(run.users[i].thread, NULL);
    } else {
        WEFT_GROUP(group, 0);
        for (long i = 0; i < run.tasks; i++)
            if (weft_group_spawn(&group, use, &run.users[i]) < 0) die("no more tasks");
        if (weft_group_join(&group) < 0) die("a task failed");
        run.threads_after = count_threads(); /* extra ones stay for a second */
    }
    run.cpu_seconds = cpu_seconds() - cpu;
    run.seconds = (double)(weft_now() - start) / 1e9;
    return 0;
}

/* Only the slow calls make their own connections while the clock runs. */
static void connect_all(void) {
    for (struct user *user = run.users; user < run.users + run.tasks; user++) {
        if (run.call == select_one) {
            user->postgres = PQconnectdb("sslmode=disable gssencmode=disable");
            if (select_one(user) != 0) die(PQerrorMessage(user->postgres));
        } else {
            user->redis = redisConnect("127.0.0.1", run.redis_port);
            if (ping(user) != 0) die(user->redis->errstr);
        }
    }
}

static void run_case(void) {
    bool is_slow = strcmp(run.work, "slow") == 0, times_out = strcmp(run.work, "timeout") == 0;
    run.call = is_slow || times_out ? connect_and_wait : NULL;
    if (strcmp(run.work, "hiredis") == 0) run.call = ping;
    if (strcmp(run.work, "libpq") == 0) run.call = select_one;
    run.through = strcmp(run.way, "threads") == 0 ? call_directly : NULL;
    if (strcmp(run.way, "intercept") == 0) run.through = weft_intercept;
    if (strcmp(run.way, "blocking") == 0) run.through = weft_blocking;
    if (!run.call || !run.through || run.tasks < 1 || run.calls < 1) die("no such case");
    run.timeout = times_out ? WEFT_MS(50) : WEFT_FOREVER;
    run.failures = 0;
    run.users = calloc((size_t)run.tasks, sizeof *run.users);
    if (!run.users) die("no memory");

    if (!is_slow) connect_all();
    if ((run.through == call_directly ? measure(NULL) : weft_run(measure, NULL)) != 0)
        die("no runtime");
    int64_t slowest = 0;
    for (struct user *user = run.users; user < run.users + run.tasks; user++) {
        if (user->took > slowest) slowest = user->took;
        if (user->redis) redisFree(user->redis);
        PQfinish(user->postgres);
    }
    free(run.users);
    printf("{\"work\": \"%s\", \"tasks\": %ld, \"way\": \"%s\", \"seconds\": %.3f, \"slowest_ms\": "
           "%.1f, \"cpu_us_per_call\": %.2f, \"extra_threads\": %d, \"failed_calls\": %ld}\n",
           run.work, run.tasks, run.way, run.seconds, (double)slowest / 1e6,
           run.cpu_seconds * 1e6 / (double)(run.tasks * run.calls),
           run.threads_after - run.threads_before, run.failures);
    fflush(stdout);
    if (run.failures && !times_out) die("some calls failed");
}

int main(int argc, char **argv) {
    const char *port = getenv("REDIS_PORT");
    if (!port || argc < 5 || argc % 4 != 1)
        die("usage: tests/examples/databases.py clients-weft {WORK TASKS CALLS WAY}...");
    run.redis_port = (int)strtol(port, NULL, 10);
    for (char **words = argv + 1; *words; words += 4) {
        run.work = words[0];
        run.tasks = strtol(words[1], NULL, 10);
        run.calls = strtol(words[2], NULL, 10);
        run.way = words[3];
        run_case();
    }
    return 0;
}
