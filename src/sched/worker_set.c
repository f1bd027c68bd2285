#include "sched/worker_set.h"

#include <stdlib.h>
#include <string.h>

/* A word has a bit for each member, and above those one for each that is preferred. A summary has a
 * `listed` bit for each of its words, and above those their `doubted` bits. */
enum { NEIGHBOURS = 8, MEMBERS = (1 << NEIGHBOURS) - 1, WORDS_PER_SUMMARY = 32 };

/* How many empty words a search leaves listed. To read one is cheap, and it often has members again
 * soon, while each change of the summary costs every worker a cache miss. */
enum { EMPTY_WORDS_LEFT = 2 };

struct WEFT__OWN_LINE weft__set_word {
    _Atomic uint32_t bits;
};

bool weft__set_init(struct weft__worker_set *set, unsigned capacity) {
    size_t words = capacity / NEIGHBOURS + 1;
    set->summary_count = (unsigned)(words / WORDS_PER_SUMMARY + 1);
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

static uint64_t listed_bit(unsigned word) {
    return 1ULL << word % WORDS_PER_SUMMARY;
}

static uint32_t both_bits(unsigned index) {
    return (1U | 1U << NEIGHBOURS) << index % NEIGHBOURS;
}

/* Of the worker's two bits, sets those that are in `mask`, and clears the other. */
static void add(struct weft__worker_set *set, unsigned index, uint32_t mask) {
    unsigned word = index / NEIGHBOURS;
    _Atomic uint32_t *bits = &set->words[word].bits;
    uint32_t own = both_bits(index);
    uint32_t old = weft__load(bits, seq_cst);
    while ((old & own) != (own & mask) && !weft__cas(bits, &old, (old & ~own) | (own & mask)))
        continue;
    _Atomic uint64_t *summary = &set->summary[word / WORDS_PER_SUMMARY];
    if (!(weft__load(summary, seq_cst) & listed_bit(word)))
        weft__fetch_or(summary, listed_bit(word));
}

void weft__set_add(struct weft__worker_set *set, unsigned index) {
    add(set, index, MEMBERS);
}

void weft__set_add_preferred(struct weft__worker_set *set, unsigned index) {
    add(set, index, UINT32_MAX);
}

bool weft__set_remove(struct weft__worker_set *set, unsigned index) {
    _Atomic uint32_t *bits = &set->words[index / NEIGHBOURS].bits;
    uint32_t own = both_bits(index);
    return weft__load(bits, seq_cst) & own && weft__fetch_and(bits, ~own) & own;
}

/* For a word that was found empty. */
static void try_to_unlist(struct weft__worker_set *set, unsigned word) {
    _Atomic uint64_t *summary = &set->summary[word / WORDS_PER_SUMMARY];
    uint64_t listed = listed_bit(word);
    uint64_t doubted = listed << WORDS_PER_SUMMARY;
    uint64_t old = weft__load(summary, seq_cst);
    if ((old & (listed | doubted)) != listed || !weft__cas(summary, &old, old ^ listed ^ doubted))
        return;
    if (weft__load(&set->words[word].bits, seq_cst)) weft__fetch_or(summary, listed);
    weft__fetch_and(summary, ~doubted);
}

unsigned weft__set_next(struct weft__worker_set *set, unsigned index) {
    unsigned first = index / NEIGHBOURS;
    unsigned empty_words = 0;
    for (unsigned i = first / WORDS_PER_SUMMARY; i < set->summary_count; i++) {
        uint64_t summary = weft__load(&set->summary[i], seq_cst);
        uint32_t words = (uint32_t)(summary | summary >> WORDS_PER_SUMMARY);
        if (i == first / WORDS_PER_SUMMARY) words &= ~0U << first % WORDS_PER_SUMMARY;
        for (; words; words &= words - 1) {
            unsigned word = i * WORDS_PER_SUMMARY + (unsigned)__builtin_ctz(words);
            uint32_t members = weft__load(&set->words[word].bits, seq_cst) & MEMBERS;
            if (!members && ++empty_words > EMPTY_WORDS_LEFT) try_to_unlist(set, word);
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
        if (member == WEFT__NOBODY) return member;
        unsigned word = member / NEIGHBOURS;
        uint32_t preferred = weft__load(&set->words[word].bits, seq_cst) >> NEIGHBOURS;
        if (preferred) member = word * NEIGHBOURS + (unsigned)__builtin_ctz(preferred);
        if (weft__set_remove(set, member)) return member;
    }
}
