#include "os/launch.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/launches.h"
#include "stream/adopt.h"

/* What the child does before it runs its program. */
struct plan {
    posix_spawn_file_actions_t actions;
    int lent[WEFT__STDIO_COUNT]; /* descriptors made for the child alone, or -1 */
};

static int pidfd_of(pid_t id) {
    long fd = syscall(SYS_pidfd_open, id, 0);
    return fd < 0 ? -errno : (int)fd;
}

/* Gives the child a copy of `fd` as `target`. A descriptor that is itself a target could be
 * replaced before it is copied, so that one goes by way of a higher number. */
static int plan_copy(struct plan *plan, int fd, int target) {
    if (fd < WEFT__STDIO_COUNT) {
        fd = fcntl(fd, F_DUPFD_CLOEXEC, WEFT__STDIO_COUNT);
        if (fd < 0) return -errno;
        if (plan->lent[target] >= 0) close(plan->lent[target]);
        plan->lent[target] = fd;
    }
    return -posix_spawn_file_actions_adddup2(&plan->actions, fd, target);
}

static int plan_pipe(struct plan *plan, int target, weft_stream **stream) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return -errno;
    int ours = ends[target == STDIN_FILENO];
    plan->lent[target] = ends[target != STDIN_FILENO];
    fcntl(ours, F_SETFL, O_NONBLOCK);
    *stream = weft__stream_of_pipe(ours);
    if (*stream) return plan_copy(plan, plan->lent[target], target);
    close(ours);
    return -ENOMEM;
}

static int plan_stdio(struct plan *plan, weft_stdio stdio, int target, weft_stream **stream) {
    switch (stdio.kind) {
    case WEFT_STDIO_DEFAULT:
    case WEFT_STDIO_INHERIT:
        return 0;
    case WEFT_STDIO_NULL:
        return -posix_spawn_file_actions_addopen(&plan->actions, target, "/dev/null", O_RDWR, 0);
    case WEFT_STDIO_PIPE:
        return plan_pipe(plan, target, stream);
    case WEFT_STDIO_FD:
        return plan_copy(plan, stdio.fd, target);
    case WEFT_STDIO_MERGE:
        if (target != STDERR_FILENO) break;
        return -posix_spawn_file_actions_adddup2(&plan->actions, STDOUT_FILENO, target);
    }
    return -EINVAL;
}

static int make_plan(struct plan *plan, struct weft__launch *launch) {
    const weft_process_options *options = launch->options;
    const weft_stdio stdio[WEFT__STDIO_COUNT] = {options->in, options->out, options->err};
    /* Before any descriptor is made: a new one could take the number of one that is not open. */
    for (int i = 0; i < WEFT__STDIO_COUNT; i++)
        if (stdio[i].kind == WEFT_STDIO_FD && fcntl(stdio[i].fd, F_GETFD) < 0) return -errno;

    int error = 0;
    for (int i = 0; i < WEFT__STDIO_COUNT && !error; i++)
        error = plan_stdio(plan, stdio[i], i, &launch->streams[i]);
    if (!error && options->directory)
        error = -posix_spawn_file_actions_addchdir_np(&plan->actions, options->directory);
    if (!error)
        error = -posix_spawn_file_actions_addclosefrom_np(&plan->actions, WEFT__STDIO_COUNT);
    return error;
}

static int spawn(const struct plan *plan, struct weft__launch *launch) {
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    int group = launch->options->own_group ? POSIX_SPAWN_SETPGROUP : 0;
    posix_spawnattr_setflags(&attributes,
                             (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | group));

    char *const *environment = (char *const *)launch->options->environment;
    struct weft__launch_entry entry;
    weft__launches_add(&entry);
    int error = posix_spawnp(&launch->id, launch->argv[0], &plan->actions, &attributes,
                             (char *const *)launch->argv, environment ? environment : environ);
    weft__launches_remove(&entry);
    posix_spawnattr_destroy(&attributes);
    return -error;
}

static int spawn_with_pidfd(const struct plan *plan, struct weft__launch *launch) {
    /* A child that could not be watched should not start, so this holds a place for its pidfd. */
    int place = pidfd_of(getpid());
    if (place < 0) return place;
    int error = spawn(plan, launch);
    close(place);
    if (error) return error;

    int pidfd = pidfd_of(launch->id);
    launch->pidfd = pidfd < 0 ? -1 : pidfd;
    /* While a child that someone else collects is going, the kernel gives either of these. */
    if (pidfd >= 0 || pidfd == -ESRCH || pidfd == -EINVAL) return 0;
    kill(launch->options->own_group ? -launch->id : launch->id, SIGKILL);
    while (waitpid(launch->id, NULL, 0) < 0 && errno == EINTR) continue;
    return pidfd;
}

int weft__launch(void *launch) {
    struct plan plan = {.lent = {-1, -1, -1}};
    posix_spawn_file_actions_init(&plan.actions);
    int error = make_plan(&plan, launch);
    if (!error) error = spawn_with_pidfd(&plan, launch);
    posix_spawn_file_actions_destroy(&plan.actions);
    for (int i = 0; i < WEFT__STDIO_COUNT; i++)
        if (plan.lent[i] >= 0) close(plan.lent[i]);
    return error;
}
