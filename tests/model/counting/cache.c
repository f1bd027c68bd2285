/* The caches, which every atomic step and plain access of the library goes through.
 *
 * A core keeps a line until another writes it. A transfer is an access that needs another core: a
 * read of a line that another has written since, or a write to one that others hold. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/atomic.h"
#include "model/counting/machine.h"

enum { LINE_SIZE = 64, MOST_LINES = 1 << 19, SLOTS = 2 * MOST_LINES, RECENT = 32, HOTTEST = 12 };

/* Where the caller is in the code. */
#define SITE ((uintptr_t)__builtin_return_address(0) - 1)

/* A line of memory, or a place in the code. */
struct record {
    uintptr_t key;
    uint64_t transfers;
    uintptr_t site; /* of the last write */
    uint16_t holder_count;
    uint16_t writer;  /* 1 + the last worker that wrote it while counts were taken */
    bool has_writers; /* more than one */
    uint64_t holders[MOST_THREADS / 64];
};

struct table {
    struct record records[MOST_LINES];
    uint32_t slots[SLOTS]; /* 1 + an index into `records` */
    uint32_t count;
};

extern char __start_model_locals[], __stop_model_locals[];

struct counts counts;
static struct table lines, sites;
/* A line counts as read unless its thread has just read it, so a scan shows even if it all hits. */
static uintptr_t recently_read[MOST_THREADS][RECENT];

static uint64_t scatter(uintptr_t key) {
    return key * 0x9e3779b97f4a7c15U >> 40;
}

static struct record *find(struct table *table, uintptr_t key) {
    uint64_t slot = scatter(key) % SLOTS;
    for (; table->slots[slot]; slot = (slot + 1) % SLOTS) {
        struct record *record = &table->records[table->slots[slot] - 1];
        if (record->key == key) return record;
    }
    if (table->count == MOST_LINES) errx(1, "too many lines");
    table->records[table->count].key = key;
    table->slots[slot] = ++table->count;
    return &table->records[table->count - 1];
}

static void note_writer(struct record *line) {
    line->has_writers |= line->writer && line->writer != self->id + 1;
    line->writer = (uint16_t)(self->id + 1);
}

static void access_line(uintptr_t key, bool writes, uintptr_t site) {
    struct record *line = find(&lines, key);
    uint64_t *word = &line->holders[self->id / 64], bit = 1ULL << self->id % 64;
    bool holds = *word & bit;
    bool is_transfer = writes ? line->holder_count > holds : !holds && line->site;
    self->now += is_transfer ? TRANSFER_COST : ACCESS_COST;
    if (writes && is_transfer) {
        memset(line->holders, 0, sizeof line->holders);
        line->holder_count = holds = 0;
    }
    *word |= bit;
    line->holder_count += !holds;
    if (writes && (is_transfer || !line->transfers)) line->site = site;

    uintptr_t *recent = &recently_read[self->id][scatter(key) % RECENT];
    bool is_read = !writes && *recent != key;
    *recent = key;
    if (!counts.are_taken) return;
    counts.lines_read += is_read;
    if (writes && self->is_worker) note_writer(line);
    if (!is_transfer) return;
    counts.transfers++;
    line->transfers++;
    struct record *place = find(&sites, site);
    place->site = site;
    place->transfers++;
}

static void check_access(const void *at, size_t size, bool writes, uintptr_t site) {
    const char *first = at;
    /* Here all threads have their thread-local variables at the same addresses. */
    bool is_local = at == &errno || (first >= __start_model_locals && first < __stop_model_locals);
    if (!self || self->is_client || is_local || !size) return;
    uintptr_t last = ((uintptr_t)at + size - 1) / LINE_SIZE;
    for (uintptr_t key = (uintptr_t)at / LINE_SIZE; key <= last; key++)
        access_line(key, writes, site);
}

static int hotter_first(const void *a, const void *b) {
    const struct record *left = a, *right = b;
    if (left->transfers != right->transfers) return left->transfers < right->transfers ? 1 : -1;
    return left->key < right->key ? -1 : 1;
}

/* Keeps only the records that had transfers, so nothing can be found in it afterwards. */
static void sort_by_heat(struct table *table) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < table->count; i++) {
        if (table->records[i].transfers) table->records[kept++] = table->records[i];
    }
    table->count = kept;
    qsort(table->records, kept, sizeof *table->records, hotter_first);
}

static void print_hottest(const struct table *table, const char *kind, double units) {
    for (uint32_t i = 0; i < WEFT__MIN(table->count, HOTTEST); i++) {
        const struct record *record = &table->records[i];
        printf("%s %.4f %#" PRIxPTR "\n", kind, (double)record->transfers / units, record->site);
    }
}

void print_counts(double units) {
    sort_by_heat(&lines);
    sort_by_heat(&sites);
    unsigned shared = 0;
    for (uint32_t i = 0; i < lines.count; i++) shared += lines.records[i].has_writers;
    printf(" %.4f transfers %.4f lines-read %.4f wakes %.4f fences %.4f hottest %u shared-lines\n",
           (double)counts.transfers / units, (double)counts.lines_read / units,
           (double)counts.wakes / units, (double)counts.fences / units,
           lines.count ? (double)lines.records[0].transfers / units : 0, shared);
    print_hottest(&lines, "line", units);
    print_hottest(&sites, "site", units);
}

#include "model/engine/hooks.h"

/* The sanitizer's calls around liburing's own atomic steps. The machine has no rings. */
#define ON_RINGS_ONLY(name)                                                                        \
    void __tsan_##name(void);                                                                      \
    void __tsan_##name(void) {                                                                     \
        abort();                                                                                   \
    }

ON_RINGS_ONLY(atomic16_store)
ON_RINGS_ONLY(atomic32_load)
ON_RINGS_ONLY(atomic32_store)

/* The shim. Memory is sequentially consistent here, and threads take turns at these steps. */

static uint64_t step(const void *at, unsigned size, bool writes, int64_t cost, uintptr_t site) {
    if (self) machine_spend(cost);
    check_access(at, size, writes, site);
    uint64_t value = 0;
    memcpy(&value, at, size);
    return value;
}

uint64_t model_load(const void *at, unsigned size, memory_order order, const char *where) {
    (void)order, (void)where;
    return step(at, size, false, 0, SITE);
}

void model_store(void *at, unsigned size, uint64_t value, memory_order order, const char *where) {
    (void)order, (void)where;
    step(at, size, true, 0, SITE);
    memcpy(at, &value, size);
}

uint64_t model_change(void *at, unsigned size, uint64_t operand, enum model_change change,
                      const char *where) {
    (void)where;
    uint64_t old = step(at, size, true, LOCKED_COST, SITE);
    uint64_t value = model_apply(change, old, operand);
    memcpy(at, &value, size);
    return old;
}

/* One that fails takes the line all the same. */
bool model_cas(void *at, unsigned size, void *expected, uint64_t value, const char *where) {
    (void)where;
    uint64_t old = step(at, size, true, LOCKED_COST, SITE);
    bool matches = memcmp(at, expected, size) == 0;
    memcpy(matches ? at : expected, matches ? &value : &old, size);
    return matches;
}

void model_fence(void) {
    self->now += LOCKED_COST;
}

void model_fence_after_lock(void) {}
