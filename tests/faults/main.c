/* The fault sweep. For each program and each kind of fault, it fails the first call that can have
 * that fault, then in a new process the second, and so on until a run makes no such call.
 *
 * Usage: fault_sweep auto|uring|epoll [PROGRAM [FAULT [N]]]
 *
 * Threads make their calls in no fixed order, so a failure may need a few tries to repeat. */
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compiler.h"
#include "faults/inject.h"
#include "faults/programs.h"
#include "tls/certificate.h"

enum { SUCCEEDED = 0, GAVE_ERROR = 100, PATIENCE_SECONDS = 30, MOST_DESCRIPTORS = 256 };

char sample[SAMPLE_SIZE + 1];
int sample_fd;

static int do_nothing(void *unused) {
    (void)unused;
    return 0;
}

static const struct program {
    const char *name;
    weft_fn *main;
    const char *setting; /* for the environment */
} programs[] = {
    {"start", do_nothing},
    {"tasks", use_tasks},
    {"old_tasks", use_tasks, "WEFT_KERNEL=5.15"},
    {"primitives", use_primitives},
    {"sharing", use_sharing},
    {"threads", use_threads},
    {"reports", use_reports},
    {"tcp", use_tcp},
    {"local_socket", use_local_socket, "WEFT_IO=thread"},
    {"tls_settings", use_tls_settings},
    {"tls", use_tls},
    {"server", use_server},
    {"hand_over", use_hand_over},
    {"udp", use_udp},
    {"files", use_files},
    {"processes", use_processes},
    {"signals", use_signals},
    {"old_signals", use_signals, "WEFT_KERNEL=5.15"},
};

static const struct sweep {
    const char *name;
    enum fault fault;
    enum pattern pattern;
} sweeps[] = {
    {"memory", NO_MEMORY, ONCE},         {"memory_shortage", NO_MEMORY, FOR_A_WHILE},
    {"descriptor", NO_DESCRIPTOR, ONCE}, {"descriptor_shortage", NO_DESCRIPTOR, FOR_A_WHILE},
    {"refusal", REFUSAL, ONCE},          {"interruption", INTERRUPTION, ONE_IN_N},
    {"not_ready", NOT_READY, ONE_IN_N},  {"short_count", SHORT_COUNT, ONE_IN_N},
    {"no_buffer", NO_BUFFER, ONE_IN_N},  {"full_ring", FULL_RING, ONE_IN_N},
};

static struct plan *plan;
static struct { unsigned runs, errors, failures; } totals;

static int open_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void hear_log(weft_log_level level, const char *message, void *unused) {
    (void)unused;
    CHECK_THAT(level != WEFT_LOG_FATAL && !strstr(message, "never joined"), "%s", message);
}

/* Start-up is the same for all, so only the program that does nothing else has faults there. */
static int begin(void *arg) {
    const struct program *program = arg;
    plan->has_started = true;
    return program->main(NULL);
}

static void *run_program(void *arg) {
    const struct program *program = arg;
    /* The default number of workers has a start-up of its own: it reads the cgroup's files. */
    weft_config config = {.workers = program->main == do_nothing ? 0 : 2};
    return (void *)(intptr_t)weft_run_with(&config, begin, arg);
}

extern __typeof__(pthread_create) __real_pthread_create;
extern __typeof__(pthread_join) __real_pthread_join;

/* A thread keeps its ring until it ends, so the program has a thread of its own. */
static int run_on_thread(const struct program *program) {
    pthread_t thread;
    void *result;
    follow_plan(plan);
    CHECK_OK(__real_pthread_create(&thread, NULL, run_program, (void *)program));
    CHECK_OK(__real_pthread_join(thread, &result));
    follow_plan(NULL);
    return (int)(intptr_t)result;
}

static _Noreturn void run_here(const struct program *program) {
    alarm(PATIENCE_SECONDS);
    if (program->setting) putenv((char *)program->setting);
    int descriptors = open_descriptors();
    plan->has_started = program->main == do_nothing;
    int result = run_on_thread(program);

    CHECK_THAT(result >= 0 || (plan->first_struck && plan->fault < FIRST_HARMLESS),
               "the program ended with: %s", strerror(-result));
    check_all_given_back();
    CHECK_EQ(open_descriptors(), descriptors);
    CHECK_THAT(waitpid(-1, NULL, WNOHANG) < 0, "a child process is left");
    _exit(result < 0 ? GAVE_ERROR : SUCCEEDED);
}

static void run(const struct program *program, const struct sweep *sweep, unsigned n) {
    *plan = (struct plan){sweep->fault, sweep->pattern, n, .small_ring = sweep->fault == FULL_RING};
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) run_here(program);
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    totals.runs++;
    totals.errors += code == GAVE_ERROR;
    if (code == SUCCEEDED || code == GAVE_ERROR) return;
    totals.failures++;
    bool hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
    printf("%s (status %#x): %s %s %u, first at %s\n", hung ? "HUNG" : "FAILED", (unsigned)status,
           program->name, sweep->name, n, plan->first_struck ? plan->first_struck : "no call");
}

/* A harmless fault does not end the run, so one run tries many calls. Only those that need no
 * retry can strike every call. */
static void run_sweep(const struct program *program, const struct sweep *sweep, unsigned calls) {
    enum { LONGEST_ODDS = 8 };
    if (sweep->pattern == ONE_IN_N) {
        if (calls && (sweep->fault == SHORT_COUNT || sweep->fault == NO_BUFFER))
            run(program, sweep, 1);
        for (unsigned n = 2; calls && n <= LONGEST_ODDS; n++) run(program, sweep, n);
        return;
    }
    /* A run costs far more there, and single faults reach nearly the same code. */
    if (WEFT__ASAN && sweep->pattern == FOR_A_WHILE) return;
    unsigned n = 0;
    do run(program, sweep, ++n);
    while (n < calls || plan->first_struck);
}

static bool is_chosen(const char *choice, const char *name) {
    return !choice || strcmp(choice, name) == 0;
}

static void sweep_program(const struct program *program, const char *fault, const char *n) {
    run(program, sweeps, 0);
    struct plan clean = *plan;
    for (const struct sweep *sweep = sweeps; sweep < sweeps + WEFT__COUNT_OF(sweeps); sweep++) {
        if (!is_chosen(fault, sweep->name)) continue;
        if (n)
            run(program, sweep, (unsigned)strtoul(n, NULL, 10));
        else
            run_sweep(program, sweep, clean.calls[sweep->fault]);
    }
}

static void prepare_directory(char *directory) {
    CHECK(mkdtemp(directory));
    CHECK_OK(chdir(directory));
    make_certificate("root.pem", NULL, NULL, 1);
    make_certificate("server.pem", "DNS:localhost", "root.pem", 1);
    for (int at = 0; at < SAMPLE_SIZE; at += SAMPLE_LINE)
        snprintf(sample + at, SAMPLE_LINE + 1, "%*d\n", SAMPLE_LINE - 1, at / SAMPLE_LINE);
    sample_fd = open("sample", O_RDWR | O_CREAT, 0600);
    CHECK_EQ(write(sample_fd, sample, SAMPLE_SIZE), SAMPLE_SIZE);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

int main(int argc, char **argv) {
    const char *words[4] = {0};
    CHECK_THAT(argc >= 2 && argc <= 5, "usage: fault_sweep uring|epoll [PROGRAM [FAULT [N]]]");
    memcpy(words, argv + 1, (size_t)(argc - 1) * sizeof *words);
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (strcmp(words[0], "uring") == 0 && !probe_ring()) {
        puts("skipped: the host refuses io_uring");
        return 0;
    }
    setenv("WEFT_BACKEND", words[0], true);
    signal(SIGUSR1, SIG_IGN); /* a program that fails closes its set with one on its way */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    weft_set_log_hook(hear_log, NULL);
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    char directory[] = P_tmpdir "/weft-faults-XXXXXX";
    prepare_directory(directory);
    /* Here, so that OpenSSL and the settings are set up once, and not in each run. */
    if (!words[1] || strstr(words[1], "tls")) CHECK_OK(weft_run(use_tls, NULL));

    for (size_t i = 0; i < WEFT__COUNT_OF(programs); i++) {
        if (!is_chosen(words[1], programs[i].name)) continue;
        unsigned runs = totals.runs;
        unsigned errors = totals.errors;
        sweep_program(&programs[i], words[2], words[3]);
        printf("%-14s %4u runs, %4u of which gave an error\n", programs[i].name, totals.runs - runs,
               totals.errors - errors);
    }
    CHECK_OK(nftw(directory, remove_entry, 1, FTW_DEPTH | FTW_PHYS));
    printf("%u of %u runs failed\n", totals.failures, totals.runs);
    return totals.failures || !totals.runs;
}
