/* Faults that a sanitizer must turn into a failed suite. */
#include <criterion/criterion.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

static int *volatile pointer;
static volatile int number;
static atomic_bool written;

Test(planted, leak) {
    for (int i = 0; i < 10; i++) pointer = malloc(sizeof(int));
}

Test(planted, use_after_free) {
    pointer = malloc(sizeof(int));
    free(pointer);
    *pointer = 1;
}

Test(planted, overflow) {
    number = INT_MAX;
    number = number + 1;
}

static void *write_number(void *arg) {
    number = 1;
    atomic_store_explicit(&written, true, memory_order_relaxed);
    return arg;
}

Test(planted, race) {
    pthread_t thread;
    pthread_create(&thread, NULL, write_number, NULL);
    /* Relaxed, so that it orders the two writes in time and in no other way. */
    while (!atomic_load_explicit(&written, memory_order_relaxed)) sched_yield();
    number = 2;
    pthread_join(thread, NULL);
}
