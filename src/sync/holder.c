#include "sync/holder.h"

/* A new thread often gets the addresses of one that has ended, and must not inherit its locks. So a
 * thread is known by a serial number, which is kept where a task has its argument. */
weft__holder weft__thread_holder(void) {
    static _Atomic uintptr_t threads;
    weft_task *thread = weft__thread_task();
    if (!thread->arg) thread->arg = (void *)(8 * weft__fetch_add(&threads, 1) + 1);
    return (weft__holder)thread->arg;
}
