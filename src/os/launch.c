#include "os/launch.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "os/launches.h"
#include "stream/adopt.h"
#include "stream/linger.h"

/* What the child does before it runs its program. */
struct plan {
    posix_spawn_file_actions_t actions;
    int count; /* the child's descriptors are from 0 to one less than this */
    int *lent; /* for each, a descriptor made for the child alone, or -1 */
};

static int pidfd_of(pid_t id) {
    return WEFT__FD_MAKE((int)syscall(SYS_pidfd_open, id, 0));
}

static void lend(struct plan *plan, int target, int fd) {
    if (plan->lent[target] >= 0) close(plan->lent[target]);
    plan->lent[target] = fd;
}

/* Gives the child a copy of `fd` as `target`. A descriptor that is itself a target could be
 * replaced before it is copied, so that one goes by way of a higher number. */
static int plan_copy(struct plan *plan, int fd, int target) {
    if (fd < plan->count) {
        fd = WEFT__FD_MAKE(fcntl(fd, F_DUPFD_CLOEXEC, plan->count));
        if (fd < 0) return fd == -EINVAL ? -EMFILE : fd;
        lend(plan, target, fd);
    }
    return -posix_spawn_file_actions_adddup2(&plan->actions, fd, target);
}

/* Programs expect their standard descriptors to block, and a copy shares that flag with ours. A
 * pipe can be opened anew, which leaves ours as it is. Anything else can only be changed for both.
 */
static int plan_blocking_copy(struct plan *plan, int fd, int target) {
    int flags = fcntl(fd, F_GETFL);
    if (!(flags & O_NONBLOCK)) return plan_copy(plan, fd, target);
    struct stat status;
    if (fstat(fd, &status) < 0) return -errno;
    if (S_ISFIFO(status.st_mode)) {
        int own;
        do own = weft__fd_reopen(fd);
        while (weft__linger_give_way(own));
        if (own == -EMFILE || own == -ENFILE || own == -ENOMEM) return own;
        if (own >= 0) {
            lend(plan, target, own);
            fd = own;
        }
    }
    if (fcntl(fd, F_SETFL, flags & ~O_NONBLOCK) < 0) return -errno;
    return plan_copy(plan, fd, target);
}

static int plan_pipe(struct plan *plan, int target, weft_stream **stream) {
    int ends[2];
    while (pipe2(ends, O_CLOEXEC) < 0) {
        int error = -errno;
        if (!weft__linger_give_way(error)) return error;
    }
    int ours = weft__fd_new(ends[target == STDIN_FILENO]);
    int theirs = weft__fd_new(ends[target != STDIN_FILENO]);
    if (theirs >= 0) lend(plan, target, theirs);
    if (ours < 0) return ours;
    fcntl(ours, F_SETFL, O_NONBLOCK);
    *stream = weft__stream_of_pipe(ours);
    if (!*stream) {
        close(ours);
        return -ENOMEM;
    }
    return theirs < 0 ? theirs : plan_copy(plan, theirs, target);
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
        return plan_blocking_copy(plan, stdio.fd, target);
    case WEFT_STDIO_MERGE:
        if (target != STDERR_FILENO) break;
        return -posix_spawn_file_actions_adddup2(&plan->actions, STDOUT_FILENO, target);
    }
    return -EINVAL;
}

/* One with O_PATH, such as the placeholder of a closed standard descriptor, is of no use there. */
static bool can_be_stdio(int fd) {
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && !(flags & O_PATH);
}

static int make_plan(struct plan *plan, struct weft__launch *launch) {
    const weft_process_options *options = launch->options;
    const weft_stdio stdio[WEFT__STDIO_COUNT] = {options->in, options->out, options->err};
    /* Before any descriptor is made: a new one could take the number of one that is not open. */
    for (int i = 0; i < WEFT__STDIO_COUNT; i++)
        if (stdio[i].kind == WEFT_STDIO_FD && !can_be_stdio(stdio[i].fd)) return -EBADF;
    for (size_t i = 0; i < options->fd_count; i++)
        if (fcntl(options->fds[i], F_GETFD) < 0) return -EBADF;

    int error = 0;
    for (int i = 0; i < WEFT__STDIO_COUNT && !error; i++)
        error = plan_stdio(plan, stdio[i], i, &launch->streams[i]);
    for (int i = WEFT__STDIO_COUNT; i < plan->count && !error; i++)
        error = plan_copy(plan, options->fds[i - WEFT__STDIO_COUNT], i);
    if (!error && options->directory)
        error = -posix_spawn_file_actions_addchdir_np(&plan->actions, options->directory);
    if (!error) error = -posix_spawn_file_actions_addclosefrom_np(&plan->actions, plan->count);
    return error;
}

static int spawn_once(const struct plan *plan, const posix_spawnattr_t *attributes,
                      struct weft__launch *launch) {
    char *const *environment = (char *const *)launch->options->environment;
    struct weft__launch_entry entry;
    weft__launches_add(&entry);
    int error = posix_spawnp(&launch->id, launch->argv[0], &plan->actions, attributes,
                             (char *const *)launch->argv, environment ? environment : environ);
    weft__launches_remove(&entry);
    return -error;
}

static int spawn(const struct plan *plan, struct weft__launch *launch) {
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    int flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
    if (launch->options->own_session)
        flags |= POSIX_SPAWN_SETSID;
    else if (launch->options->own_group)
        flags |= POSIX_SPAWN_SETPGROUP;
    posix_spawnattr_setflags(&attributes, (short)flags);

    int error = spawn_once(plan, &attributes, launch);
    if (error == -ETXTBSY) {
        /* The program may just have been written, through a descriptor that another child copied.
         */
        weft__launches_await("weft_process_start");
        error = spawn_once(plan, &attributes, launch);
    }
    posix_spawnattr_destroy(&attributes);
    return error;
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
    kill(weft__launch_leads_group(launch->options) ? -launch->id : launch->id, SIGKILL);
    while (waitpid(launch->id, NULL, 0) < 0 && errno == EINTR) continue;
    return pidfd;
}

int weft__launch(void *arg) {
    struct weft__launch *launch = arg;
    struct plan plan = {.count = WEFT__STDIO_COUNT + (int)launch->options->fd_count};
    plan.lent = calloc((size_t)plan.count, sizeof *plan.lent);
    if (!plan.lent) return -ENOMEM;
    for (int i = 0; i < plan.count; i++) plan.lent[i] = -1;
    posix_spawn_file_actions_init(&plan.actions);
    int error = make_plan(&plan, launch);
    if (!error) error = spawn_with_pidfd(&plan, launch);
    posix_spawn_file_actions_destroy(&plan.actions);
    for (int i = 0; i < plan.count; i++) lend(&plan, i, -1);
    free(plan.lent);
    return error;
}
