/* The heap, the stacks, and the checks on plain accesses to them.
 *
 * No address is used twice in a run, so any use of freed memory is seen. Each eight bytes remember
 * their last few accesses, and a new one must happen after all that it conflicts with. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/system.h"
#include "model/engine/engine.h"

enum {
    PLOT_SIZE = 64 * 1024, /* no two blocks share a plot */
    PLOTS = 1024,
    HEAP_SIZE = PLOTS * PLOT_SIZE,
    LARGEST_ZEROED = 2 * PLOT_SIZE, /* larger mappings are stacks and buffers */
    REMEMBERED = 4,
    GARBAGE = 0xa5
};

struct access {
    uint32_t time;
    uint8_t thread, bytes; /* a mask */
    bool writes;
};

static char *heap;
static struct access (*accesses)[REMEMBERED];
static const void *(*sites)[REMEMBERED]; /* kept only for a trace */
static struct plot {
    size_t size; /* of the block that begins in it */
    bool allocated;
    struct clock used_at;
} plots[PLOTS];
static size_t plots_used;

static void *reserve(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) abort();
    return memory;
}

void model_reset_heap(void) {
    if (!heap) {
        heap = (char *)(((uintptr_t)reserve(HEAP_SIZE + PLOT_SIZE) | (PLOT_SIZE - 1)) + 1);
        accesses = reserve(HEAP_SIZE / 8 * sizeof *accesses);
        sites = reserve(HEAP_SIZE / 8 * sizeof *sites);
    }
    while (plots_used) plots[--plots_used].allocated = false;
}

static size_t offset_of(const void *at) {
    return (uintptr_t)at - (uintptr_t)heap;
}

/* As addr2line takes it. */
static size_t in_program(const void *site) {
    Dl_info info;
    return site && dladdr(site, &info) ? (uintptr_t)site - (uintptr_t)info.dli_fbase - 1 : 0;
}

void model_check_allocated(const void *at) {
    if (offset_of(at) < HEAP_SIZE && !plots[offset_of(at) / PLOT_SIZE].allocated)
        model_fail("a use of freed memory by thread %u", model_self->id);
}

WEFT__INLINE void access_word(size_t word, struct access new, const void *site) {
    const struct clock *before = &model_self->knows.before;
    unsigned place = REMEMBERED;
    for (unsigned i = 0; i < REMEMBERED; i++) {
        struct access old = accesses[word][i];
        if (old.time <= model_epoch) {
            if (place == REMEMBERED) place = i;
            break; /* they are filled in order */
        }
        if (old.time <= before->of[old.thread]) {
            if (!(old.bytes & ~new.bytes) && new.writes >= old.writes) place = i;
        } else if (old.bytes & new.bytes && (old.writes || new.writes)) {
            model_fail("a data race: thread %u %s at %#zx what thread %u %s at %#zx", new.thread,
                       new.writes ? "writes" : "reads", in_program(site), old.thread,
                       old.writes ? "wrote" : "read", in_program(sites[word][i]));
        }
    }
    if (place == REMEMBERED) place = new.time % REMEMBERED;
    accesses[word][place] = new;
    if (model_traces) sites[word][place] = site;
}

WEFT__INLINE void check_access(const void *at, size_t size, bool writes, const void *site) {
    size_t offset = offset_of(at);
    if (offset >= HEAP_SIZE || !model_self) return;
    struct plot *plot = &plots[offset / PLOT_SIZE];
    if (!plot->allocated)
        model_fail("a use of freed memory by thread %u at %#zx", model_self->id, in_program(site));
    if (!model_has_begun) return;
    unsigned id = model_self->id;
    struct access new = {model_self->knows.before.of[id], (uint8_t)id, .writes = writes};
    plot->used_at.of[id] = new.time;
    for (size_t part; size; offset += part, size -= part) {
        part = WEFT__MIN(size, 8 - offset % 8);
        new.bytes = (uint8_t)(((1U << part) - 1) << offset % 8);
        access_word(offset / 8, new, site);
    }
}

void model_access(const void *at, size_t size, bool writes, const void *site) {
    check_access(at, size, writes, site);
}

#include "model/engine/hooks.h"

void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    model_access(from, size, false, SITE);
    model_access(to, size, true, SITE);
    return __builtin_memcpy(to, from, size);
}

static char *allocate(size_t size, size_t alignment) {
    /* Or all blocks would fall into the same few sets of the real cache. */
    size_t stagger = alignment > WEFT__CACHE_LINE ? 0 : plots_used % 31 * WEFT__CACHE_LINE;
    size_t count = (stagger + size) / PLOT_SIZE + 1;
    if (count > PLOTS - plots_used) model_fail("the heap is full");
    char *block = heap + plots_used * PLOT_SIZE + stagger;
    plots[plots_used].size = size;
    while (count--) plots[plots_used++].allocated = true;
    return block;
}

void *weft__map(size_t size, size_t alignment) {
    char *block = allocate(size, alignment);
    return size <= LARGEST_ZEROED ? memset(block, 0, size) : block;
}

void *aligned_alloc(size_t alignment, size_t size) {
    return memset(allocate(size, alignment), GARBAGE, size);
}

void *malloc(size_t size) {
    return aligned_alloc(1, size);
}

void *calloc(size_t count, size_t size) {
    return memset(allocate(count * size, 1), 0, count * size);
}

char *strdup(const char *text) {
    return memcpy(malloc(strlen(text) + 1), text, strlen(text) + 1);
}

void free(void *block) {
    if (!block) return;
    model_check_allocated(block);
    size_t first = offset_of(block) / PLOT_SIZE;
    size_t last = (offset_of(block) + plots[first].size) / PLOT_SIZE;
    for (struct plot *plot = plots + first; plot <= plots + last; plot++) {
        plot->allocated = false;
        for (unsigned i = 0; i < model_thread_count; i++)
            if (plot->used_at.of[i] > model_self->knows.before.of[i])
                model_fail("a race: thread %u frees at %#zx what thread %u may still use",
                           model_self->id, in_program(SITE), i);
    }
}

void *realloc(void *block, size_t size) {
    void *moved = malloc(size);
    if (block) memcpy(moved, block, WEFT__MIN(size, plots[offset_of(block) / PLOT_SIZE].size));
    free(block);
    return moved;
}

int munmap(void *block, size_t size) {
    (void)size;
    free(block);
    return 0;
}

int madvise(void *at, size_t size, int advice) {
    (void)at, (void)size, (void)advice;
    return 0;
}
