/* A child, known by its pidfd: that becomes readable when the child ends, and never names another
 * process. A group has only its leader's number, so a child with its own group is not collected
 * before the close. Until then no other group can get that number. */
#include <weft/process.h>

#include <weft/task.h>
#include <weft/time.h>

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "blocking/blocking.h"
#include "io/source.h"
#include "os/launch.h"
#include "os/orphans.h"
#include "sched/class.h"
#include "wait/wait.h"

enum { RUNNING = -EAGAIN };

struct weft_process {
    struct weft__source source; /* of the pidfd, which is -1 if the child was lost at once */
    _Atomic int status;         /* changed with the source locked */
    pid_t id;
    bool own_group;
    struct weft__pool_thread *parent; /* the thread that started it, retained */
    weft_stream *streams[WEFT__STDIO_COUNT];
};

/* The child's status, RUNNING with WNOHANG, or -ECHILD. */
static int collect(int pidfd, int flags) {
    if (pidfd < 0) return -ECHILD;
    siginfo_t child = {0};
    while (waitid(P_PIDFD, (id_t)pidfd, &child, WEXITED | flags) < 0)
        if (errno != EINTR) return -errno;
    if (child.si_pid == 0) return RUNNING;
    return child.si_code == CLD_EXITED ? child.si_status : WEFT_KILLED_BY + child.si_status;
}

static void drop_streams(weft_stream *const streams[]) {
    WEFT_TIMEOUT(0); /* or a close would wait to send what nobody reads */
    for (int i = 0; i < WEFT__STDIO_COUNT; i++) weft_close(streams[i]);
}

int weft_process_start(weft_process **out, const char *const argv[],
                       const weft_process_options *options) {
    static const weft_process_options defaults;
    weft__task_worker(__func__);
    *out = NULL;
    if (!options) options = &defaults;
    if (!argv || !argv[0]) return -EINVAL;
    if (options->fd_count > (options->fds ? INT_MAX - WEFT__STDIO_COUNT : 0)) return -EINVAL;
    if (memcmp(options->reserved_, defaults.reserved_, sizeof defaults.reserved_) != 0)
        return -EINVAL;
    weft_process *process = malloc(sizeof *process);
    if (!process) return -ENOMEM;

    struct weft__launch launch = {.argv = argv, .options = options};
    struct weft__pool_thread *parent = NULL;
    int error =
        weft__blocking_retaining(WEFT__LANE_FILES, __func__, weft__launch, &launch, &parent);
    if (error) {
        weft__blocking_release(parent);
        drop_streams(launch.streams);
        free(process);
        return error;
    }
    *process = (weft_process){.status = RUNNING,
                              .id = launch.id,
                              .own_group = weft__launch_leads_group(options),
                              .parent = parent};
    memcpy(process->streams, launch.streams, sizeof launch.streams);
    weft__source_init(&process->source, launch.pidfd);
    *out = process;
    return 0;
}

pid_t weft_process_id(const weft_process *process) {
    return process->id;
}

weft_stream *weft_process_stdin(const weft_process *process) {
    return process->streams[STDIN_FILENO];
}

weft_stream *weft_process_stdout(const weft_process *process) {
    return process->streams[STDOUT_FILENO];
}

weft_stream *weft_process_stderr(const weft_process *process) {
    return process->streams[STDERR_FILENO];
}

static int look_for_status(struct weft__source *source, void *unused) {
    (void)unused;
    weft_process *process = WEFT__CONTAINER_OF(source, weft_process, source);
    int status = weft__load(&process->status, seq_cst);
    if (status == RUNNING) {
        status = collect(source->fd, WNOHANG | (process->own_group ? WNOWAIT : 0));
        weft__store(&process->status, status, seq_cst);
    }
    return status;
}

static const struct weft__source_op exiting =
    WEFT__SOURCE_OP("weft_process_wait", WEFT__IN, look_for_status);

int weft_process_wait(weft_process *process) {
    return weft__source_wait(&exiting, &process->source, NULL);
}

weft_op weft_op_exited(weft_process *process) {
    return weft__op_new(&exiting.type, &process->source, NULL);
}

int weft_process_kill(weft_process *process, int signal) {
    int pidfd = process->source.fd;
    if (signal < 0 || signal >= NSIG) return -EINVAL;
    /* If someone else has collected the leader, its number is no longer safe to use. */
    if (pidfd < 0 || (process->own_group && collect(pidfd, WNOHANG | WNOWAIT) == -ECHILD)) return 0;
    if (process->own_group && kill(-process->id, signal) < 0 && errno != ESRCH) return -errno;
    if (process->own_group && getpgid(process->id) == process->id) return 0; /* it has not left */
    if (syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0) == 0) return 0;
    return errno == ESRCH ? 0 : -errno;
}

void weft_process_close(weft_process *process) {
    if (!process) return;
    bool is_collected = !process->own_group && weft__load(&process->status, seq_cst) != RUNNING;
    if (!is_collected) weft_process_kill(process, SIGKILL);
    drop_streams(process->streams);
    if (!is_collected && weft_self()) {
        WEFT_SHIELD();
        weft_process_wait(process); /* so that the collection below does not block the worker */
    }
    int pidfd = process->source.fd;
    weft__source_close(&process->source);
    if (!is_collected) collect(pidfd, 0);
    if (pidfd >= 0) close(pidfd);
    weft__blocking_release(process->parent);
    free(process);
}

int weft_process_detach(weft_process *process) {
    weft__task_worker(__func__);
    weft_stream *input = process->streams[STDIN_FILENO];
    int error = input ? weft_shutdown(input) : 0;
    if (error && error != -EPIPE && error != -ECONNABORTED) return error;

    int pidfd = process->source.fd;
    weft__foreground_begin();
    error = pidfd < 0 ? 0 : weft__orphans_add(pidfd, process->parent);
    weft__foreground_end();
    if (error) return error;
    drop_streams(process->streams);
    weft__source_close(&process->source);
    if (pidfd >= 0)
        close(pidfd);
    else
        weft__blocking_release(process->parent);
    free(process);
    return 0;
}
