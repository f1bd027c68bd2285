/* A set of workers that many threads change with no lock. Each eight neighbours share a word on a
 * cache line of its own, and a summary has a bit for each word that may have members. That bit is
 * cleared only by a search that finds the word empty, so the summary is rarely written.
 *
 * All steps are sequentially consistent. Even so a search can miss a member while another search is
 * tidying the summary, so these sets are hints: nothing's safety may rest on them. */
#ifndef WEFT_SCHED_WORKER_SET_H
#define WEFT_SCHED_WORKER_SET_H

#include <limits.h>
#include <stdint.h>

#include "base/atomic.h"

#define WEFT__NOBODY UINT_MAX

struct weft__worker_set {
    _Atomic uint64_t *summary;
    struct weft__set_word *words;
    unsigned summary_count;
};

/* For indexes below `capacity`. False without memory. */
bool weft__set_init(struct weft__worker_set *set, unsigned capacity);
/* Also for a set that is all zero. */
void weft__set_destroy(struct weft__worker_set *set);

/* These write nothing if there is nothing to change. Removing tells whether it was a member. */
void weft__set_add(struct weft__worker_set *set, unsigned index);
bool weft__set_remove(struct weft__worker_set *set, unsigned index);

/* The first member from `index` on, or WEFT__NOBODY. */
unsigned weft__set_next(struct weft__worker_set *set, unsigned index);
/* Goes once round the set, from `start`: the member after `last`, or for WEFT__NOBODY the first. */
unsigned weft__set_around(struct weft__worker_set *set, unsigned start, unsigned last);
/* Removes and returns a member, by preference a neighbour of `index`; or WEFT__NOBODY. */
unsigned weft__set_take(struct weft__worker_set *set, unsigned index);

#endif
