/* The predecessor's side of a restart. inherited.c is the successor's.
 *
 * Both hold the same sockets, and so the same backlogs, from the successor's start until the
 * predecessor closes. So at no moment does a client find nobody listening. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft/process.h>
#include <weft/time.h>

#include "base/fd.h"
#include "net/inherited.h"
#include "net/listener.h"
#include "net/socket.h"
#include "wait/wait.h"

#define CALL "weft_hand_over"
#define VARIABLE WEFT__HAND_OVER_VARIABLE "="

enum { FIRST_FD = 3, MOST_LISTENERS = 1024 };

struct hand_over {
    const char *const *argv;
    weft_listener *const *listeners;
    size_t count;
    size_t begun;                /* how many of them have had weft__listener_begin_hand_over */
    int fds[MOST_LISTENERS + 1]; /* the listeners', and then the successor's end of `ready` */
    weft_stream *ready;
};

static int describe(FILE *text, const struct hand_over *plan, size_t index,
                    enum weft__inherited_role role, const char *address) {
    struct stat status;
    if (fstat(plan->fds[index], &status) != 0) return -errno;
    int size = fprintf(text, "%zu %llu %c %s\n", FIRST_FD + index,
                       (unsigned long long)status.st_ino, role, address);
    return size < 0 ? -ENOMEM : 0;
}

static int describe_listener(FILE *text, const struct hand_over *plan, size_t index) {
    const weft_listener *listener = plan->listeners[index];
    char bound[WEFT_ADDRESS_SIZE];
    int size = listener->address ? 0 : weft_listener_address(listener, bound, sizeof bound);
    if (size < 0) return size;
    return describe(text, plan, index,
                    listener->file.path ? WEFT__INHERITED_WITH_FILE : WEFT__INHERITED_LISTENER,
                    listener->address ? listener->address : bound);
}

/* Whatever it returns, `*variable` is to be freed. */
static int write_variable(const struct hand_over *plan, char **variable) {
    size_t size;
    FILE *text = open_memstream(variable, &size);
    if (!text) return -ENOMEM;
    int error = fputs(VARIABLE, text) < 0 ? -ENOMEM : 0;
    for (size_t i = 0; i < plan->count && !error; i++) error = describe_listener(text, plan, i);
    if (!error) error = describe(text, plan, plan->count, WEFT__INHERITED_READY, "");
    if (fclose(text) != 0 || !*variable) return -ENOMEM;
    return error;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* This process's environment, with `variable` in place of all that tells of its own descriptors.
 * WATCHDOG_PID goes too, or the successor would leave systemd's watchdog to a process that ends. */
static const char **environment_with(const char *variable) {
    static const char *const dropped[] = {
        (VARIABLE), "LISTEN_PID=", "LISTEN_FDS=", "LISTEN_FDNAMES=", "WATCHDOG_PID="};
    size_t count = 0;
    while (environ && environ[count]) count++;
    const char **copy = calloc(count + 2, sizeof *copy);
    if (!copy) return NULL;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        bool stays = true;
        for (size_t j = 0; j < WEFT__COUNT_OF(dropped); j++)
            stays &= !starts_with(environ[i], dropped[j]);
        if (stays) copy[kept++] = environ[i];
    }
    copy[kept] = variable;
    return copy;
}

static int launch(const struct hand_over *plan, weft_process **out) {
    char *variable = NULL;
    int error = write_variable(plan, &variable);
    weft_process_options options = {.fds = plan->fds, .fd_count = plan->count + 1};
    if (!error) options.environment = environment_with(variable);
    if (!error)
        error = options.environment ? weft_process_start(out, plan->argv, &options) : -ENOMEM;
    free((void *)options.environment);
    free(variable);
    return error;
}

static int launch_with_ready_socket(struct hand_over *plan, weft_process **out) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return -errno;
    int own = weft__fd_new(ends[0]);
    int successors = plan->fds[plan->count] = weft__fd_new(ends[1]);
    int error = WEFT__MIN(WEFT__MIN(own, successors), 0);
    if (!error) error = weft_stream_from_fd(&plan->ready, own);
    if (error && own >= 0) close(own);
    if (!error) error = launch(plan, out);
    if (successors >= 0) close(successors);
    return error;
}

/* The sockets are held only for the launch, so that their close never waits for the successor. */
static int start_successor(struct hand_over *plan, weft_process **out) {
    while (plan->begun < plan->count &&
           weft__listener_begin_hand_over(plan->listeners[plan->begun]))
        plan->begun++;
    for (size_t i = 0; i < plan->begun; i++) plan->fds[i] = plan->listeners[i]->source.fd;
    int error = plan->begun == plan->count ? launch_with_ready_socket(plan, out) : -EBADF;
    for (size_t i = 0; i < plan->begun; i++) weft__source_release(&plan->listeners[i]->source);
    return error;
}

/* A child of the successor's may hold the socket open after the successor has ended. */
static int await_ready(weft_stream *ready, weft_process *successor) {
    weft_op ops[] = {weft_op_readable(ready), weft_op_exited(successor)};
    int index = weft__wait_any(ops, WEFT__COUNT_OF(ops), CALL);
    if (index < 0) return index;
    /* A daemon's first process may end once its own child is ready. */
    return weft_try_read(ready, &(char){0}, 1) == 1 ? 0 : -ECHILD;
}

static void tell_manager(pid_t successor) {
    char message[sizeof "MAINPID=2147483647\nREADY=1"];
    snprintf(message, sizeof message, "MAINPID=%d\nREADY=1", successor);
    int error = weft__notify_manager(message);
    if (error)
        weft__log(WEFT_LOG_WARNING, CALL " cannot tell the service manager of process %d: %s",
                  successor, weft__error_text(error));
}

pid_t weft_hand_over(const char *const argv[], weft_listener *const listeners[], size_t count) {
    weft__task_worker(CALL);
    if (count > MOST_LISTENERS) return -EINVAL;
    struct hand_over plan = {argv, listeners, count};
    weft_process *successor = NULL;
    int error = start_successor(&plan, &successor);
    if (!error) error = await_ready(plan.ready, successor);
    weft_close(plan.ready);
    pid_t pid = error ? 0 : weft_process_id(successor);
    if (!error) error = weft_process_detach(successor);
    if (error) weft_process_close(successor);
    for (size_t i = 0; i < plan.begun; i++) weft__listener_end_hand_over(listeners[i], !error);
    if (error) return error;
    tell_manager(pid);
    return pid;
}
