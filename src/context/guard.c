#include "context/guard.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

enum { USUAL_MAP_LIMIT = 65530, RESERVE = 256 };

static _Atomic enum { UNPROBED, MARKS_WORK, MARKS_FAIL } marks;
static _Atomic long protected_count;
static _Atomic long protected_limit;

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

enum weft__guard weft__guard_install(char *start, bool reserve) {
    if (mark(start)) return WEFT__GUARD_MARKED;
    if (weft__fetch_add(&protected_count, 1) < most_protected() + (reserve ? RESERVE : 0) &&
        mprotect(start, WEFT__GUARD_SIZE, PROT_NONE) == 0)
        return WEFT__GUARD_PROTECTED;
    weft__fetch_sub(&protected_count, 1);
    return WEFT__UNGUARDED;
}

void weft__guard_forget(enum weft__guard guard) {
    if (guard == WEFT__GUARD_PROTECTED) weft__fetch_sub(&protected_count, 1);
}
