/* An interception is one task's stay in its outermost weft_intercept. */
#ifndef WEFT_INTERCEPT_INTERCEPTION_H
#define WEFT_INTERCEPT_INTERCEPTION_H

#include <weft/weft.h>

#include "hooks.h"
#include "tls_errors.h"

enum { WEFT__MOST_NAMED_LOCKS = 16 };

struct weft__interception {
    weft_task *task;
    struct weft__interception *next, **link; /* in its thread's table */
    unsigned calls;                          /* that could have parked, since one last did */
    int sent_on; /* the socket of the last call, if that was a send since the task parked; or -1 */
    bool was_cut_short;                  /* see weft__limit_thread_wait */
    struct weft__tls_errors *tls_errors; /* while it is parked */
    /* The locks that it took and still holds. Those past the array's end are only counted. */
    unsigned named_locks, other_locks;
    const volatile void *locks[WEFT__MOST_NAMED_LOCKS];
};

/* How many interceptions the calling thread's table holds. */
extern _Thread_local unsigned weft__interceptions_here;
struct weft__interception *weft__interception_find(void);

/* The caller's interception, or NULL if the hook must pass its call on. */
static inline struct weft__interception *weft__intercepting(void) {
    return __builtin_expect(weft__interceptions_here == 0, 1) ? NULL : weft__interception_find();
}

static inline unsigned weft__locks_held(const struct weft__interception *self) {
    return self->named_locks + self->other_locks;
}

/* These two go around each call of weft's that may park. Nothing is intercepted in between. */
void weft__interception_suspend(struct weft__interception *self);
void weft__interception_resume(struct weft__interception *self);

#endif
