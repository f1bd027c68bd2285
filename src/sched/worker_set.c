#include "sched/worker_set.h"

#include <stdlib.h>
#include <string.h>

enum { NEIGHBOURS = 8, SUMMARY_BITS = 64 };

struct WEFT__OWN_LINE weft__set_word {
    _Atomic uint32_t members;
};

bool weft__set_init(struct weft__worker_set *set, unsigned capacity) {
    size_t words = capacity / NEIGHBOURS + 1;
    set->summary_count = (unsigned)(words / SUMMARY_BITS + 1);
    size_t lines = words + set->summary_count * sizeof *set->summary / WEFT__CACHE_LINE + 1;
    set->words = aligned_alloc(WEFT__CACHE_LINE, lines * WEFT__CACHE_LINE);
    if (!set->words) return false;
    memset(set->words, 0, lines * WEFT__CACHE_LINE);
    set->summary = (_Atomic uint64_t *)(void *)(set->words + words);
    return true;
}

void weft__set_destroy(struct weft__worker_set *set) {
    free(set->words);
    *set = (struct weft__worker_set){0};
}

static void announce(struct weft__worker_set *set, unsigned word) {
    _Atomic uint64_t *summary = &set->summary[word / SUMMARY_BITS];
    uint64_t bit = 1ULL << word % SUMMARY_BITS;
    if (!(weft__load(summary, seq_cst) & bit)) weft__fetch_or(summary, bit);
}

void weft__set_add(struct weft__worker_set *set, unsigned index) {
    _Atomic uint32_t *members = &set->words[index / NEIGHBOURS].members;
    uint32_t bit = 1U << index % NEIGHBOURS;
    if (weft__load(members, seq_cst) & bit) return;
    weft__fetch_or(members, bit);
    announce(set, index / NEIGHBOURS);
}

bool weft__set_remove(struct weft__worker_set *set, unsigned index) {
    _Atomic uint32_t *members = &set->words[index / NEIGHBOURS].members;
    uint32_t bit = 1U << index % NEIGHBOURS;
    return weft__load(members, seq_cst) & bit && weft__fetch_and(members, ~bit) & bit;
}

/* An empty word leaves the summary. One who adds meanwhile either sees that, or is seen here. */
static uint32_t members_of(struct weft__worker_set *set, unsigned word) {
    uint32_t members = weft__load(&set->words[word].members, seq_cst);
    if (members) return members;
    weft__fetch_and(&set->summary[word / SUMMARY_BITS], ~(1ULL << word % SUMMARY_BITS));
    members = weft__load(&set->words[word].members, seq_cst);
    if (members) announce(set, word);
    return members;
}

unsigned weft__set_next(struct weft__worker_set *set, unsigned index) {
    unsigned first = index / NEIGHBOURS;
    for (unsigned i = first / SUMMARY_BITS; i < set->summary_count; i++) {
        uint64_t words = weft__load(&set->summary[i], seq_cst);
        if (i == first / SUMMARY_BITS) words &= ~0ULL << first % SUMMARY_BITS;
        for (; words; words &= words - 1) {
            unsigned word = i * SUMMARY_BITS + (unsigned)__builtin_ctzll(words);
            uint32_t members = members_of(set, word);
            if (word == first) members &= ~0U << index % NEIGHBOURS;
            if (members) return word * NEIGHBOURS + (unsigned)__builtin_ctz(members);
        }
    }
    return WEFT__NOBODY;
}

unsigned weft__set_around(struct weft__worker_set *set, unsigned start, unsigned last) {
    unsigned member = weft__set_next(set, last == WEFT__NOBODY ? start : last + 1);
    if (last >= start) {
        if (member != WEFT__NOBODY || !start) return member;
        member = weft__set_next(set, 0);
    }
    return member < start ? member : WEFT__NOBODY;
}

unsigned weft__set_take(struct weft__worker_set *set, unsigned index) {
    for (;;) {
        unsigned member = weft__set_around(set, index / NEIGHBOURS * NEIGHBOURS, WEFT__NOBODY);
        if (member == WEFT__NOBODY || weft__set_remove(set, member)) return member;
    }
}
