/* Runs programs as a shell's pipeline would, with a task to carry the bytes over each link.
 *
 *     pipeline cat words.txt '|' sort '|' uniq -c
 *
 * It exits as the last program that failed did. A signal to stop it ends them all. */
#include <stdio.h>
#include <string.h>
#include <weft/weft.h>

enum { MOST_STAGES = 32, NOT_STARTED = 127, SHELL_KILLED_BY = 128 };

struct pipeline {
    size_t count;
    const char *const *commands[MOST_STAGES];
    weft_process *stages[MOST_STAGES];
};

static int carry(void *arg) {
    weft_process *const *link = arg;
    weft_stream *from = weft_process_stdout(link[0]), *to = weft_process_stdin(link[1]);
    int error = weft_copy(to, from, SIZE_MAX, NULL);
    if (error != -EPIPE) return error ? error : weft_shutdown(to);
    /* The reader has had enough, as `head` does. The writer gets SIGPIPE if it goes on. */
    weft_abort(from);
    return 0;
}

static int start_stages(struct pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->count; i++) {
        weft_process_options options = {
            .in.kind = i > 0 ? WEFT_STDIO_PIPE : WEFT_STDIO_INHERIT,
            .out.kind = i + 1 < pipeline->count ? WEFT_STDIO_PIPE : WEFT_STDIO_INHERIT,
        };
        int error = weft_process_start(&pipeline->stages[i], pipeline->commands[i], &options);
        if (error) {
            fprintf(stderr, "cannot run %s: %s\n", pipeline->commands[i][0], strerror(-error));
            return error;
        }
    }
    return 0;
}

static int exit_status_of(int status) {
    return status >= WEFT_KILLED_BY ? status - WEFT_KILLED_BY + SHELL_KILLED_BY : status;
}

static int run_stages(void *arg) {
    struct pipeline *pipeline = arg;
    if (start_stages(pipeline) < 0) return NOT_STARTED;

    WEFT_GROUP(links, 0);
    for (size_t i = 0; i + 1 < pipeline->count; i++) {
        int error = weft_group_spawn(&links, carry, &pipeline->stages[i]);
        if (error) return error;
    }
    int failure = 0;
    for (size_t i = 0; i < pipeline->count; i++) {
        int status = weft_process_wait(pipeline->stages[i]);
        if (status < 0) return status;
        bool was_not_needed = status == WEFT_KILLED_BY + SIGPIPE && i + 1 < pipeline->count;
        if (status != 0 && !was_not_needed) failure = exit_status_of(status);
    }
    return failure;
}

static int run(void *arg) {
    struct pipeline *pipeline = arg;
    weft_signals *signals;
    int result = weft_signals_open(&signals, (const int[]){SIGTERM, SIGINT}, 2);
    if (result < 0) return result;

    weft_task *running = weft_spawn(run_stages, pipeline);
    weft_op ops[] = {weft_op_signal(signals), weft_op_done(running)};
    bool is_stopped = weft_select(ops, 2) == 0;
    if (is_stopped) weft_cancel(running);
    result = weft_join(running);

    for (size_t i = 0; i < pipeline->count; i++) weft_process_close(pipeline->stages[i]);
    weft_signals_close(signals);
    return is_stopped ? SHELL_KILLED_BY + ops[0].result : result;
}

/* Cuts the arguments into commands, in place. */
static bool parse(struct pipeline *pipeline, char **words) {
    for (;;) {
        char **end = words;
        while (*end && strcmp(*end, "|") != 0) end++;
        if (end == words || pipeline->count == MOST_STAGES) return false;
        pipeline->commands[pipeline->count++] = (const char *const *)words;
        if (!*end) return true;
        *end = NULL;
        words = end + 1;
    }
}

int main(int argc, char **argv) {
    struct pipeline pipeline = {0};
    if (argc < 2 || !parse(&pipeline, argv + 1)) {
        fprintf(stderr, "usage: pipeline COMMAND ['|' COMMAND]...   (at most %d)\n", MOST_STAGES);
        return 2;
    }
    signal(SIGCHLD, SIG_DFL); /* if the parent left it ignored, the statuses would be lost */
    int result = weft_run(run, &pipeline);
    if (result < 0) fprintf(stderr, "pipeline: %s\n", strerror(-result));
    return result < 0 ? 1 : result;
}
