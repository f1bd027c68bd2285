/* The handler only posts a semaphore. A thread of its own writes the dump, so that it needs neither
 * a worker nor the I/O thread. */
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include "base/system.h"
#include "inspect/dump.h"
#include "inspect/inspector.h"
#include "sched/class.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int number; /* 0 while there is no thread */
    struct sigaction earlier;
    pid_t process; /* the child of a fork inherits the handler, but not the thread */
    pthread_t thread;
} setting;

static sem_t requests;
static _Atomic int wanted; /* the signal for the thread to unblock; 0 tells it to end */
static _Atomic bool is_requested;

static void on_signal(int number) {
    (void)number;
    int saved_errno = errno;
    weft__store(&is_requested, true, seq_cst);
    sem_post(&requests);
    errno = saved_errno;
}

static void *serve_requests(void *unused) {
    (void)unused;
    weft__thread_name("weft-dump");
    for (int number = -1; number;) {
        while (sem_wait(&requests) != 0) continue;
        /* The program may block the signal on all its own threads. */
        sigset_t others;
        sigfillset(&others);
        if ((number = weft__load(&wanted, seq_cst))) sigdelset(&others, number);
        pthread_sigmask(SIG_SETMASK, &others, NULL);
        if (weft__swap(&is_requested, false)) weft__each_runtime(weft__dump_here);
    }
    return NULL;
}

/* A handler that returns from one of these would meet the same fault again. */
static bool is_unfit(int number) {
    static const int unfit[] = {SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    for (size_t i = 0; i < WEFT__COUNT_OF(unfit); i++)
        if (number == unfit[i]) return true;
    return false;
}

static int check_free(int number) {
    struct sigaction present;
    if (is_unfit(number) || sigaction(number, NULL, &present) != 0) return -EINVAL;
    return present.sa_handler == SIG_DFL || present.sa_handler == SIG_IGN ||
                   present.sa_handler == on_signal
               ? 0
               : -EBUSY;
}

/* The program may have taken the signal over meanwhile. */
static void give_back(void) {
    struct sigaction present;
    if (setting.number && sigaction(setting.number, NULL, &present) == 0 &&
        present.sa_handler == on_signal)
        sigaction(setting.number, &setting.earlier, NULL);
}

static int change_to(int number) {
    int error = number ? check_free(number) : 0;
    if (error) return error;
    bool has_thread = setting.number && setting.process == getpid();
    if (number && !has_thread) {
        if (!setting.process) sem_init(&requests, 0, 0);
        setting.process = getpid();
        weft__store(&wanted, number, seq_cst);
        error = weft__thread_start(&setting.thread, true, serve_requests, NULL);
        if (error) return error;
    }

    give_back();
    setting.number = number;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    if (number) sigaction(number, &action, &setting.earlier);
    if (!number && !has_thread) return 0;
    weft__store(&wanted, number, seq_cst);
    sem_post(&requests);
    if (!number) pthread_join(setting.thread, NULL);
    return 0;
}

int weft_dump_on_signal(int number) {
    weft__foreground_begin();
    pthread_mutex_lock(&lock);
    int error = change_to(number);
    pthread_mutex_unlock(&lock);
    weft__foreground_end();
    return error;
}
