/* A set of workers that many threads change with no lock. Each eight neighbours share a word on a
 * cache line of its own, and a summary lists the words that may have members. A word is unlisted
 * only by a search that keeps finding empty ones, so the summary is rarely written.
 *
 * That search turns the word's `listed` bit into a `doubted` one, reads the word again, and then
 * either lists it again or lets it go. One who adds sets the member's bit and then `listed`, so it
 * is seen by that second read, or lists the word itself. Searches take a doubted word for a listed
 * one, and only one at a time can doubt it. So wherever another thread stops, a search finds each
 * member whose addition has ended. All steps are sequentially consistent. */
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
/* Adds it as one that weft__set_take prefers to its neighbours, until it is next added. */
void weft__set_add_preferred(struct weft__worker_set *set, unsigned index);

/* The first member from `index` on, or WEFT__NOBODY. */
unsigned weft__set_next(struct weft__worker_set *set, unsigned index);
/* Goes once round the set, from `start`: the member after `last`, or for WEFT__NOBODY the first. */
unsigned weft__set_around(struct weft__worker_set *set, unsigned start, unsigned last);
/* Removes and returns a member, by preference a neighbour of `index`; or WEFT__NOBODY. */
unsigned weft__set_take(struct weft__worker_set *set, unsigned index);

#endif
