/* The yardstick workloads on weft. Usage: peer-weft WORKLOAD WORKERS [PORT] */
#include "host.h"
#include "peer.h"

#include <err.h>
#include <stdatomic.h>
#include <stdio.h>

enum { TASKS = 10000 };

static long port;

static double run_spawn(void) {
    int64_t start = weft_now();
    for (int i = 0; i < 100; i++) CHECK(sum_of(TASKS, own_number) == TASKS * (TASKS - 1) / 2);
    return per_operation(start, 100 * TASKS);
}

struct subtree {
    long first, size, sum;
};

static int add_leaves(void *arg) {
    struct subtree *tree = arg;
    if (tree->size == 1) {
        tree->sum = tree->first;
        return 0;
    }
    struct subtree children[10];
    weft_task *tasks[10];
    for (int i = 0; i < 10; i++) {
        children[i] = (struct subtree){tree->first + i * tree->size / 10, tree->size / 10, 0};
        tasks[i] = weft_spawn(add_leaves, &children[i]);
    }
    for (int i = 0; i < 10; i++) {
        MUST(weft_join(tasks[i]));
        tree->sum += children[i].sum;
    }
    return 0;
}

static double run_tree(void) {
    int64_t start = weft_now();
    struct subtree root = {0, 1000000, 0};
    add_leaves(&root);
    CHECK(root.sum == 499999500000);
    return per_operation(start, 1111111);
}

static int yielder(void *arg) {
    (void)arg;
    for (int i = 0; i < 500; i++) MUST(weft_yield());
    return 500;
}

static double run_yield(void) {
    int64_t start = weft_now();
    return per_operation(start, sum_of(TASKS, yielder));
}

struct table {
    weft_queue *ping, *pong;
};

static int returner(void *arg) {
    struct table *table = arg;
    for (long n; weft_queue_get(table->ping, &n) == 0;) {
        n++;
        MUST(weft_queue_put(table->pong, &n));
    }
    return 0;
}

static double run_pingpong(void) {
    int64_t start = weft_now();
    struct table table = {new_queue(sizeof(long), 1), new_queue(sizeof(long), 1)};
    weft_task *other = weft_spawn(returner, &table);
    long n = 0;
    while (n < 1000000) {
        MUST(weft_queue_put(table.ping, &n));
        MUST(weft_queue_get(table.pong, &n));
    }
    double cost = per_operation(start, n);
    weft_queue_close(table.ping);
    MUST(weft_join(other));
    weft_queue_free(table.ping);
    weft_queue_free(table.pong);
    return cost;
}

static int producer(void *queue) {
    for (int i = 0; i < 2000; i++) MUST(weft_queue_put(queue, &(long){1}));
    return 0;
}

static double run_fanin(void) {
    int64_t start = weft_now();
    weft_queue *queue = new_queue(sizeof(long), 128);
    WEFT_GROUP(producers, 0);
    for (int i = 0; i < 1000; i++) MUST(weft_group_spawn(&producers, producer, queue));
    long sum = 0;
    for (long item; sum < 2000000; sum += item) MUST(weft_queue_get(queue, &item));
    double cost = per_operation(start, sum);
    MUST(weft_group_join(&producers));
    weft_queue_free(queue);
    return cost;
}

static struct {
    weft_mutex mutex;
    long value;
} counter;

static int locker(void *arg) {
    (void)arg;
    for (int i = 0; i < 2000; i++) {
        MUST(weft_mutex_lock(&counter.mutex));
        counter.value++;
        if (i % 16 == 0) MUST(weft_yield());
        weft_mutex_unlock(&counter.mutex);
    }
    return 0;
}

static double run_mutex(void) {
    int64_t start = weft_now();
    sum_of(1000, locker);
    CHECK(counter.value == 2000000);
    return per_operation(start, counter.value);
}

static int timed_yielder(void *arg) {
    (void)arg;
    for (int i = 0; i < 200; i++) {
        WEFT_TIMEOUT(WEFT_SECONDS(10));
        MUST(weft_yield());
    }
    return 200;
}

static double run_timeout(void) {
    int64_t start = weft_now();
    return per_operation(start, sum_of(TASKS, timed_yielder));
}

static atomic_long lateness;

static int sleeper(void *arg) {
    int64_t nap = WEFT_US(10000 + number_of(arg)), late = 0;
    for (int i = 0; i < 50; i++) {
        int64_t began = weft_now();
        MUST(weft_sleep(nap));
        int64_t slept = weft_now() - began;
        CHECK(slept >= nap);
        late += slept - nap;
    }
    lateness += late;
    return 50;
}

static double run_sleep(void) {
    long sleeps = sum_of(TASKS, sleeper);
    return (double)lateness / (double)sleeps;
}

static weft_event gate;
static atomic_long through_gate;

static int pass_gate(void *arg, int result) {
    (void)arg;
    through_gate++;
    return result;
}

static int wait_with_then(void *arg) {
    return weft_then(weft_op_event(&gate), pass_gate, arg);
}

static int wait_with_stack(void *arg) {
    return pass_gate(arg, weft_event_wait(&gate));
}

static double bytes_per_waiter(long count, weft_fn *waiter) {
    size_t before = resident_bytes();
    for (long i = 0; i < count; i++) weft_detach(weft_spawn(waiter, NULL));
    MUST(weft_sleep(WEFT_SECONDS(1)));
    double bytes = (double)(resident_bytes() - before) / (double)count;
    CHECK(through_gate == 0);
    weft_event_set(&gate);
    WEFT_TIMEOUT(WEFT_SECONDS(10));
    while (through_gate < count) MUST(weft_sleep(WEFT_MS(1)));
    return bytes;
}

static double run_parked(void) {
    return bytes_per_waiter(1000000, wait_with_then);
}

/* Few enough for a kernel on which each guarded stack costs two mappings. */
static double run_parked_stack(void) {
    return bytes_per_waiter(20000, wait_with_stack);
}

static weft_stream *clients[TASKS / 2];
/* Each pair notes, halfway through, how many have begun and not ended. */
static atomic_long under_way, under_way_sum;

static int ask(void *arg) {
    weft_stream *stream = clients[number_of(arg)];
    char message[64], reply[64];
    memset(message, (int)number_of(arg), sizeof message);
    under_way++;
    for (int i = 0; i < 50; i++) {
        if (i == 25) under_way_sum += under_way;
        MUST(weft_write(stream, message, sizeof message));
        CHECK(weft_read_exact(stream, reply, sizeof reply) == sizeof reply);
        CHECK(memcmp(message, reply, sizeof reply) == 0);
    }
    under_way--;
    MUST(weft_close(stream));
    return 50;
}

static double run_sockets(void) {
    struct server server;
    server_start(&server, 0, echo_with_stack);
    for (int i = 0; i < TASKS / 2; i++) clients[i] = server_connect(&server);
    int64_t start = weft_now();
    double cost = per_operation(start, sum_of(TASKS / 2, ask));
    server_stop(&server);
    return cost;
}

static double serve_forever(weft_handler *handler) {
    if (!port) errx(2, "an echo server needs a port");
    struct server server;
    server_start(&server, port, handler);
    errx(1, "the server ended: %s", strerror(-weft_join(server.task)));
}

static double run_echo(void) {
    return serve_forever(echo_with_then);
}

static double run_echo_stack(void) {
    return serve_forever(echo_with_stack);
}

static struct workload {
    const char *name, *unit;
    double (*run)(void);
} workloads[] = {
    {"spawn", "ns/op", run_spawn},        {"tree", "ns/op", run_tree},
    {"yield", "ns/op", run_yield},        {"pingpong", "ns/op", run_pingpong},
    {"fanin", "ns/op", run_fanin},        {"mutex", "ns/op", run_mutex},
    {"timeout", "ns/op", run_timeout},    {"sleep", "ns-late", run_sleep},
    {"parked", "bytes/task", run_parked}, {"parked-stack", "bytes/task", run_parked_stack},
    {"sockets", "ns/op", run_sockets},    {"echo", "", run_echo},
    {"echo-stack", "", run_echo_stack},
};

static int run(void *arg) {
    struct workload *workload = arg;
    printf("%s %.1f %s", workload->name, workload->run(), workload->unit);
    if (under_way_sum) printf(" %ld under-way", under_way_sum / (TASKS / 2));
    putchar('\n');
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 4) errx(2, "usage: peer-weft WORKLOAD WORKERS [PORT]");
    weft_config config = {.workers = (unsigned)parse_count(argv[2], 4096)};
    if (argc == 4) port = parse_count(argv[3], 65535);
    raise_descriptor_limit();
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++) {
        if (strcmp(argv[1], workloads[i].name) != 0) continue;
        return (int)MUST(weft_run_with(&config, run, &workloads[i]));
    }
    errx(2, "no workload named %s", argv[1]);
}
