/* Before Linux 6.13 a guard splits its mapping, and the host limits the mappings of a process. So
 * only so many stacks get a guard for good. The rest have theirs only while a thread runs on them,
 * which takes no more mappings than two for each thread.
 *
 * Those must be left even if the program has many mappings of its own, and nothing cheap tells how
 * many it has. So a reserve of mappings grows along with the guards, and is given up when the host
 * first refuses one. */
#include "context/guard.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/spin.h"
#include "base/system.h"

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

enum {
    USUAL_MAP_LIMIT = 65530,
    GUARDS_PER_RESERVED = 32,
    MOST_RESERVED = 512, /* one for each worker and spare of a large runtime */
    RESERVE_PAGES = 2 * MOST_RESERVED + 1
};

static _Atomic enum { UNPROBED, MARKS_WORK, MARKS_FAIL } marks;
static _Atomic long protected_count;
static _Atomic long protected_limit; /* 0 until it is read */
static _Atomic long refused_at;      /* the count at which the host refused one, or 0 */
static _Atomic(char *) reserve;      /* each page with an odd number can be a mapping of its own */

/* An emulator may report success for advice that it ignores, so the first mark is tested. */
static bool mark(char *start) {
    unsigned known = weft__peek(&marks);
    if (known == MARKS_FAIL) return false;
    if (known == MARKS_WORK) return madvise(start, WEFT__GUARD_SIZE, MADV_GUARD_INSTALL) == 0;

    bool allowed = weft__kernel_allows(6, 13);
    bool marked = allowed && madvise(start, WEFT__GUARD_SIZE, MADV_GUARD_INSTALL) == 0;
    if (allowed && !marked && errno != EINVAL) return false;
    bool works = marked && syscall(SYS_faccessat, -1, start, F_OK) < 0 && errno == EFAULT;
    weft__poke(&marks, works ? MARKS_WORK : MARKS_FAIL);
    return works;
}

/* A quarter of the process's mappings is left for everything else. */
static long most_protected(void) {
    long limit = weft__peek(&protected_limit);
    if (limit) return limit;
    char text[32];
    long mappings = USUAL_MAP_LIMIT;
    if (weft__read_text("/proc/sys/vm/max_map_count", text, sizeof text) > 0)
        mappings = strtol(text, NULL, 10);
    limit = mappings / 8 * 3;
    weft__poke(&protected_limit, limit);
    return limit;
}

static void add_to_reserve(size_t index) {
    size_t page = weft__page_size();
    char *pages = weft__load(&reserve, seq_cst);
    if (!pages) {
        char *mapped = weft__map(RESERVE_PAGES * page, 1);
        if (!mapped) return;
        if (weft__cas(&reserve, &pages, mapped))
            pages = mapped;
        else
            munmap(mapped, RESERVE_PAGES * page);
    }
    mprotect(pages + (2 * index + 1) * page, page, PROT_NONE);
}

/* Allows no more guards than there are now, and makes the reserve, if any, one mapping again. */
static void give_up_reserve(void) {
    char *pages = weft__load(&reserve, seq_cst);
    if (!pages) return;
    weft__poke(&refused_at, weft__peek(&protected_count));
    mprotect(pages, RESERVE_PAGES * weft__page_size(), PROT_READ | PROT_WRITE);
}

static bool protect(char *start) {
    return mprotect(start, WEFT__GUARD_SIZE, PROT_NONE) == 0;
}

static bool protect_using_reserve(char *start) {
    if (protect(start)) return true;
    give_up_reserve();
    return protect(start);
}

static bool protect_for_good(char *start) {
    long count = weft__fetch_add(&protected_count, 1) + 1;
    long refused = weft__peek(&refused_at);
    if (count > (refused ? refused : most_protected()) || !protect(start)) {
        weft__fetch_sub(&protected_count, 1);
        return false;
    }
    size_t reserved = (size_t)count / GUARDS_PER_RESERVED;
    if (count % GUARDS_PER_RESERVED == 0 && reserved <= MOST_RESERVED) add_to_reserve(reserved - 1);
    return true;
}

enum weft__guard weft__guard_install(char *start) {
    if (mark(start)) return WEFT__GUARD_MARKED;
    if (protect_for_good(start)) return WEFT__GUARD_PROTECTED;
    /* If even this fails, the task had better wait for a stack than hold a worker. */
    if (!protect_using_reserve(start)) return WEFT__UNGUARDED;
    weft__guard_lower(start);
    return WEFT__GUARD_TRANSIENT;
}

/* Once half of the guards are gone, a shortage counts as over. */
void weft__guard_forget(enum weft__guard guard) {
    if (guard != WEFT__GUARD_PROTECTED) return;
    if (weft__fetch_sub(&protected_count, 1) <= weft__peek(&refused_at) / 2)
        weft__poke(&refused_at, 0);
}

/* This is on the task's stack, and no task may run without its guard. So it waits if it must. */
void weft__guard_raise(char *start) {
    static _Atomic bool has_logged;
    for (unsigned rounds = 0; !protect_using_reserve(start); weft__backoff(&rounds)) {
        if (weft__swap(&has_logged, true)) continue;
        weft__log(WEFT_LOG_ERROR, "a task waits for its stack's guard: the process has reached the "
                                  "limit on mappings, vm.max_map_count");
    }
}

void weft__guard_lower(char *start) {
    mprotect(start, WEFT__GUARD_SIZE, PROT_READ | PROT_WRITE);
}
