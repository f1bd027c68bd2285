/* A program for tools.py to point its tools at. Usage: subject MODE [PATH] */
#include <stdio.h>

#include "../helpers.h"

static weft_event never;
static const char *path;

FRAME static void allocate(char **buffer) {
    *buffer = malloc(100);
}

/* Wipes out the stale copies of a pointer that deeper calls have left. */
FRAME __attribute__((no_sanitize_address)) static void scrub_stack(void) {
    char area[32768];
    for (volatile char *at = area; at < area + sizeof area; at++) *at = 0;
}

FRAME static int hold_buffer(int ticket) {
    char *buffer;
    allocate(&buffer);
    scrub_stack();
    int result = weft_event_wait(&never);
    free(buffer);
    return keep(result + keep(ticket));
}

FRAME static int holder(void *unused) {
    (void)unused;
    return keep(hold_buffer(4711));
}

static int free_argument(void *argument, int result) {
    free(argument);
    return result;
}

static int idler(void *unused) {
    (void)unused;
    return weft_then(weft_op_event(&never), free_argument, malloc(200));
}

static weft_task *spawn(const char *name, weft_fn *fn, void *arg) {
    return weft_spawn_with(&(weft_task_options){.name = name}, fn, arg);
}

/* Calls `fn` while some tasks are parked. */
FRAME static int beside_parked_tasks(weft_fn *fn) {
    weft_task *tasks[] = {spawn("holder", holder, NULL), spawn(ODD_NAME, holder, NULL),
                          spawn("idler", idler, NULL)};
    weft_yield();
    int result = fn(NULL);
    weft_event_set(&never);
    weft_gather(tasks, 3, NULL, 0);
    return result;
}

FRAME static int stop_here(void *unused) {
    (void)unused;
    return keep(0);
}

static int exit_now(void *unused) {
    (void)unused;
    exit(0);
}

static void *volatile only_pointer;

static int leak_and_exit(void *unused) {
    for (int i = 0; i < 100; i++) only_pointer = malloc(300);
    return exit_now(unused);
}

static int print_metrics(void *unused) {
    (void)unused;
    char *text;
    if (weft_metrics_text(weft_runtime_current(), &text) < 0) return 1;
    fputs(text, stdout);
    free(text);
    return 0;
}

static int tree(void *depth) {
    if (!depth) return weft_sleep(WEFT_US(10));
    weft_task *tasks[4];
    for (size_t i = 0; i < 4; i++) tasks[i] = weft_spawn(tree, (void *)((uintptr_t)depth - 1));
    return weft_gather(tasks, 4, NULL, 0);
}

static int set_flag(void *flag) {
    atomic_store((atomic_bool *)flag, true);
    return 0;
}

static int write_trace(void *unused) {
    (void)unused;
    if (weft_trace_start(weft_runtime_current(), 0) != 0) return 1;
    atomic_bool ran = false;
    weft_task *stolen = spawn(ODD_NAME, set_flag, &ran);
    while (!atomic_load(&ran)) continue;
    return weft_join(stolen) || tree((void *)3) || weft_trace_stop(weft_runtime_current(), path);
}

static int greet(void *address) {
    weft_stream *peer;
    int error = weft_connect(&peer, address);
    if (error) return error;
    ssize_t written = weft_write(peer, "hello", 5);
    weft_close(peer);
    return written != 5;
}

static int converse(void) {
    weft_listener *listener;
    if (weft_listen(&listener, "127.0.0.1:0") != 0) return 1;
    char address[64];
    weft_listener_address(listener, address, sizeof address);
    weft_task *client = weft_spawn(greet, address);
    weft_stream *peer;
    char greeting[5];
    bool failed = weft_accept(listener, &peer) != 0;
    if (!failed) {
        failed = weft_read_exact(peer, greeting, 5) < 0 || memcmp(greeting, "hello", 5) != 0;
        weft_close(peer);
    }
    weft_listener_close(listener);
    return weft_join(client) || failed;
}

static int exercise(void *unused) {
    return converse() || tree((void *)3) || weft_dump(weft_runtime_current()) ||
           print_metrics(unused) || weft_trace_start(weft_runtime_current(), 100) ||
           tree((void *)2) || weft_trace_stop(weft_runtime_current(), "/dev/null");
}

FRAME static int burn(void *unused) {
    (void)unused;
    for (int i = 0; keep(i) < 200000000;) i++;
    return 0;
}

static const struct mode {
    const char *name;
    weft_fn *fn;
    unsigned workers;
} modes[] = {{"stop", stop_here, 1},     {"exit", exit_now, 1},
             {"leak", leak_and_exit, 1}, {"metrics", print_metrics, 3},
             {"trace", write_trace, 2},  {"exercise", exercise, 2},
             {"burn", burn, 1}};

FRAME static int main_task(void *mode) {
    return keep(beside_parked_tasks(((const struct mode *)mode)->fn));
}

int main(int argc, char **argv) {
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) != 0) continue;
        path = argv[2];
        weft_config config = {.workers = modes[i].workers};
        return weft_run_with(&config, main_task, (void *)&modes[i]) != 0;
    }
    return 2;
}
