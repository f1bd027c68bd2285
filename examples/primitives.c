/* A mutex, an event, a condition, a semaphore and a barrier, each used by four tasks. They run on a
 * virtual clock, so that the times printed are exact. */
#include <stdio.h>
#include <weft/weft.h>

enum { TASKS = 4 };

/* All zero is a valid start, and there is nothing to destroy. */
static weft_mutex mutex;
static weft_event go;
static weft_cond turn_changed;
static weft_semaphore seats;
static weft_barrier meeting;
static int balance, turn = TASKS;
static int64_t start;

static int say(int me, const char *what) {
    printf("  %d s: task %d %s\n", (int)((weft_now() - start) / WEFT_SECONDS(1)), me, what);
    return 0;
}

static int use_mutex(void *me) {
    int error = weft_mutex_lock(&mutex);
    if (error) return error;
    int before = balance;
    error = weft_sleep(WEFT_SECONDS(1)); /* a mutex may be held across a wait */
    if (!error) balance = before + 10;
    weft_mutex_unlock(&mutex);
    return error ? error : say(*(int *)me, "has paid in");
}

static int use_event(void *me) {
    if (*(int *)me < TASKS) {
        int error = weft_event_wait(&go);
        return error ? error : say(*(int *)me, "goes");
    }
    int error = weft_sleep(WEFT_SECONDS(1));
    weft_event_set(&go);
    return error ? error : say(*(int *)me, "has given the signal");
}

static int use_condition(void *me) {
    int error = weft_mutex_lock(&mutex);
    if (error) return error;
    while (!error && turn != *(int *)me) error = weft_cond_wait(&turn_changed, &mutex);
    if (!error) {
        say(turn--, "has its turn");
        weft_cond_notify_all(&turn_changed);
    }
    weft_mutex_unlock(&mutex); /* the wait returns holding it, even when it fails */
    return error;
}

static int use_semaphore(void *me) {
    int error = weft_semaphore_acquire(&seats);
    if (error) return error;
    say(*(int *)me, "sits down");
    error = weft_sleep(WEFT_SECONDS(1));
    weft_semaphore_release(&seats);
    return error;
}

static int use_barrier(void *me) {
    int error = weft_sleep(WEFT_SECONDS(*(int *)me));
    int place = error ? error : weft_barrier_wait(&meeting);
    return place < 0 ? place : say(*(int *)me, place == TASKS - 1 ? "came last" : "goes on");
}

static int show(const char *title, weft_fn *fn) {
    puts(title);
    start = weft_now();
    int numbers[TASKS] = {1, 2, 3, 4};
    weft_task *tasks[TASKS];
    for (int i = 0; i < TASKS; i++) tasks[i] = weft_spawn(fn, &numbers[i]);
    return weft_gather(tasks, TASKS, NULL, 0);
}

static int show_all(void *unused) {
    (void)unused;
    weft_semaphore_init(&seats, 2, 2);
    weft_barrier_init(&meeting, TASKS);
    int error = show("Mutex: one at a time", use_mutex);
    printf("  the balance is %d\n", balance);
    if (!error) error = show("Event: all at the signal", use_event);
    if (!error) error = show("Condition: counting down", use_condition);
    if (!error) error = show("Semaphore: two at a time", use_semaphore);
    if (!error) error = show("Barrier: all when the last has come", use_barrier);
    return error;
}

int main(void) {
    return weft_run_with(&(weft_config){.virtual_time = true}, show_all, NULL) < 0;
}
