/* The workloads that are counted. Each has the same work for each worker, however many there are.
 * Usage: model_counts WORKLOAD WORKERS [planted]
 *
 * With `planted`, each piece of work also adds to one shared counter, which the tests must find. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/atomic.h"
#include "model/counting/machine.h"

#define MUST(call) ((call) < 0 ? errx(1, "%s failed", #call) : (void)0)

/* Only one thread runs at a time, so the workloads' own tallies need no atomic steps. Nor are their
 * plain accesses counted. */
static unsigned workers;
static bool is_planted;
static long units; /* tasks, items or requests */

static void work(int64_t duration) {
    static _Atomic long planted;
    if (is_planted) weft__fetch_add(&planted, 1);
    self->is_worker = true;
    machine_spend(duration);
    units += counts.are_taken;
}

static int work_for(void *duration) {
    work((intptr_t)duration);
    return 0;
}

static void *as_arg(int64_t number) {
    return (void *)(intptr_t)number;
}

static void spawn_and_join(unsigned count, weft_fn *fn, void *arg) {
    weft_task **tasks = malloc(count * sizeof(weft_task *));
    for (unsigned i = 0; i < count; i++) tasks[i] = weft_spawn(fn, arg);
    for (unsigned i = 0; i < count; i++) MUST(weft_join(tasks[i]));
    free(tasks);
}

static int branch(void *arg) {
    intptr_t leaves = (intptr_t)arg;
    work(WEFT_US(2));
    if (leaves > 1) spawn_and_join(2, branch, as_arg(leaves / 2));
    return 0;
}

static void tree(void) {
    branch(as_arg(256 * workers));
}

static void fan_out(void) {
    spawn_and_join(32 * workers, work_for, as_arg(WEFT_US(100)));
}

enum { ITEMS = 256 };

/* Takes from the first queue and gives to the second. Either may be NULL. */
static int stage(void *arg) {
    weft_queue **queues = arg, *from = queues[0], *to = queues[1];
    for (long i = 0, item = 0; i < ITEMS; i++) {
        if (from) MUST(weft_queue_get(from, &item));
        work(WEFT_US(2));
        if (to) MUST(weft_queue_put(to, &item));
    }
    return 0;
}

static int pipeline(void *unused) {
    (void)unused;
    weft_queue *queues[] = {NULL, weft_queue_new(sizeof(long), 16),
                            weft_queue_new(sizeof(long), 16), NULL};
    WEFT_GROUP(stages, 0);
    for (int i = 0; i < 3; i++) MUST(weft_group_spawn(&stages, stage, &queues[i]));
    return weft_group_join(&stages);
}

static void pipelines(void) {
    spawn_and_join(workers, pipeline, NULL);
}

static int add_children(void *group) {
    for (int i = 0; i < 128; i++) MUST(weft_group_spawn(group, work_for, as_arg(WEFT_US(10))));
    return 0;
}

static void group(void) {
    WEFT_GROUP(children, 0);
    for (unsigned i = 0; i < workers; i++)
        MUST(weft_group_spawn(&children, add_children, &children));
    MUST(weft_group_join(&children));
}

static _Noreturn void finish(void) {
    printf(" %ld units", units);
    print_counts((double)units);
    exit(0);
}

/* Servers. A client is a thread that ends the run. */

#define REQUEST_TIME WEFT_US(50)
static struct sockaddr_un address = {AF_UNIX};

static int handle(weft_stream *peer, void *unused) {
    (void)unused;
    for (char byte; weft_read(peer, &byte, 1) == 1;) {
        work(REQUEST_TIME);
        if (weft_write(peer, &byte, 1) < 0) break;
    }
    return 0;
}

static void client_sleep(int64_t duration) {
    machine_poll();
    machine_sleep(&address, self->now + duration);
}

static int connect_and_ask(void) {
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    socklen_t size = (socklen_t)(sizeof address.sun_family + 1 + strlen(address.sun_path + 1));
    if (connect(fd, (struct sockaddr *)&address, size) || write(fd, "?", 1) != 1) err(1, "connect");
    return fd;
}

static void start_counting(void) {
    units = 0;
    counts = (struct counts){.are_taken = true};
}

/* Requests come at random, over four connections a worker, and fill half of the workers' time. */
static void *ask_at_random(void *unused) {
    (void)unused;
    unsigned count = 4 * workers, requests = 32 * workers;
    int *fds = malloc(count * sizeof *fds);
    for (unsigned i = 0; i < count; i++) fds[i] = connect_and_ask();
    client_sleep(WEFT_MS(5));
    for (unsigned i = 0; i < count + requests; i++) {
        if (i == count) start_counting();
        if (write(fds[lrand48() % count], "?", 1) != 1) err(1, "write");
        client_sleep(lrand48() % (4 * REQUEST_TIME / workers));
    }
    finish();
}

/* Each client leaves once it has asked, which saves descriptors. */
static void *connect_at_once(void *unused) {
    (void)unused;
    client_sleep(WEFT_MS(1));
    start_counting();
    for (unsigned i = 0; i < 8 * workers; i++) close(connect_and_ask());
    while (units < 8 * workers) client_sleep(WEFT_US(10));
    finish();
}

static void serve(void *(*client)(void *)) {
    char name[WEFT_ADDRESS_SIZE];
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "weft-counts-%010d", getpid());
    snprintf(name, sizeof name, "unix:@%s", address.sun_path + 1);
    weft_listener *listener;
    MUST(weft_listen(&listener, name));
    machine_start(client, NULL)->is_client = true;
    errx(1, "the server ended with %d", weft_serve(listener, handle, NULL, 0));
}

static void requests(void) {
    serve(ask_at_random);
}

static void accepts(void) {
    serve(connect_at_once);
}

/* A backlog on one worker. The run ends when `wanted` threads are at work on it. */

static unsigned wanted;
static int64_t began;

static int note_worker(void *unused) {
    (void)unused;
    static bool is_at_work[MOST_THREADS];
    static unsigned at_work, steps;
    if (!is_at_work[self->id]) {
        is_at_work[self->id] = true;
        steps = WEFT__MAX(steps, self->wakes_before);
        at_work++;
    }
    if (at_work == wanted) {
        units = wanted;
        printf(" %u steps %.1f us", steps, (double)(self->now - began) / 1000);
        finish();
    }
    work(WEFT_US(100));
    return 0;
}

static void spread_to(unsigned count) {
    for (unsigned i = 0; i < MOST_THREADS; i++) threads[i].wakes_before = 0;
    wanted = count;
    began = self->now;
    spawn_and_join(64 * workers, note_worker, NULL);
    errx(1, "some workers never took part");
}

static void backlog(void) {
    spread_to(workers);
}

/* The first worker that is woken does not get its core until the backlog is long gone. */
static void backlog_unlucky(void) {
    next_wake_is_late_by = WEFT_MS(500);
    spread_to(workers - 1);
}

/* One for each worker. One task makes and first uses them all, so they lie side by side. */
static weft_queue *own_queues[MOST_THREADS];

/* A task on each worker that uses only what is its own. Counts begin when all have settled. */
static int keep_to_itself(void *unused) {
    (void)unused;
    static unsigned started, settled;
    weft_mutex mutex = {0};
    weft_queue *queue = own_queues[started++];
    for (long round = 0, item; units < 128 * workers; round++) {
        if (round == 64 && ++settled == workers) start_counting();
        WEFT_TIMEOUT(WEFT_SECONDS(10));
        MUST(weft_mutex_lock(&mutex));
        MUST(weft_queue_put(queue, &round));
        MUST(weft_join(weft_spawn(work_for, as_arg(WEFT_US(20)))));
        MUST(weft_yield());
        MUST(weft_queue_get(queue, &item));
        MUST(weft_mutex_unlock(&mutex));
    }
    finish();
}

/* Each holds its worker until all have one. From then on, none is ever idle. */
static int take_a_worker(void *in_child) {
    static unsigned arrived;
    for (arrived++; arrived < workers;) machine_spend(WEFT_US(10));
    return in_child ? weft_join(weft_spawn(keep_to_itself, NULL)) : keep_to_itself(NULL);
}

static void keep_apart(bool in_children) {
    for (long i = 0, item; i < workers; i++) {
        own_queues[i] = weft_queue_new(sizeof(long), 4);
        MUST(weft_queue_put(own_queues[i], &i));
        MUST(weft_queue_get(own_queues[i], &item));
    }
    spawn_and_join(workers, take_a_worker, as_arg(in_children));
}

static void unrelated(void) {
    keep_apart(true);
}

static void siblings(void) {
    keep_apart(false);
}

/* The same once the parent's worker has so many other tasks that their records are packed. */
static void packed_siblings(void) {
    for (int i = 0; i < 1000; i++) MUST(weft_spawn(work_for, NULL) ? 0 : -ENOMEM);
    siblings();
}

static const struct workload {
    const char *name;
    void (*run)(void);
    bool starts_its_count;
} workloads[] =
    {
        {"tree", tree},
        {"fan-out", fan_out},
        {"pipelines", pipelines},
        {"group", group},
        {"requests", requests, true},
        {"accepts", accepts, true},
        {"unrelated", unrelated, true},
        {"siblings", siblings, true},
        {"packed-siblings", packed_siblings, true},
        {"backlog", backlog},
        {"backlog-unlucky", backlog_unlucky},
},
  *chosen;

static int run(void *unused) {
    (void)unused;
    MUST(weft_sleep(WEFT_MS(5))); /* All workers have started, and gone to sleep. */
    printf("%s", chosen->name);
    if (!chosen->starts_its_count) start_counting();
    chosen->run();
    finish();
}

static void *first_thread(void *unused) {
    (void)unused;
    weft_config config = {.workers = workers, .backend = WEFT_BACKEND_EPOLL};
    errx(1, "the runtime ended with %d", weft_run_with(&config, run, NULL));
}

int main(int argc, char **argv) {
    for (size_t i = 0; argc > 2 && i < WEFT__COUNT_OF(workloads); i++) {
        if (strcmp(argv[1], workloads[i].name) == 0) chosen = &workloads[i];
    }
    workers = chosen ? (unsigned)strtoul(argv[2], NULL, 10) : 0;
    if (workers < 2 || workers > 128 || workers & (workers - 1))
        errx(2, "usage: model_counts WORKLOAD 2|4|8|16|32|64|128 [planted]");
    is_planted = argc > 3;
    machine_cores = workers;
    clearenv();
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    machine_run(first_thread);
}
