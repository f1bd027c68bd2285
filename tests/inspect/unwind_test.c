#include "inspect/unwind.h"

#include <execinfo.h>
#include <sys/mman.h>
#include <unistd.h>

#include "helpers.h"
#include "inspect/cfi.h"
#include "inspect/symbols.h"
#include "support/rng.h"
#include "support/run.h"

enum { MOST = 64 };

static void *by_libc[MOST];
static int libc_count;

FRAME static int compare_after_waiting(const void *left, const void *right) {
    libc_count = backtrace(by_libc, MOST);
    wait_forever(NULL);
    return keep(*(const int *)left - *(const int *)right);
}

FRAME static int wait_inside_libc(void *unused) {
    (void)unused;
    qsort((int[]){2, 1}, 2, sizeof(int), compare_after_waiting);
    return keep(0);
}

VIRTUAL_TEST(unwind, agrees_with_libc_through_frames_of_libc) {
    weft_task *task = weft_spawn(wait_inside_libc, NULL);
    settle();
    char *text = dump_now();
    struct weft__symbols symbols = {0};
    const char *at = NULL;
    bool reached_body = false;
    for (int i = 0; i < libc_count && !reached_body; i++) {
        struct weft__symbol symbol = weft__symbol_at(&symbols, (uintptr_t)by_libc[i] - 1);
        const char *name = symbol.name ? symbol.name : "";
        reached_body = strcmp(name, "wait_inside_libc") == 0;
        symbol.name = NULL;
        if (at)
            CHECK_THAT(at = strstr(at, weft__symbol_text(symbol).text), "frame %d in:\n%s", i,
                       text);
        if (strcmp(name, "compare_after_waiting") == 0) at = text;
    }
    CHECK(at && reached_body);
    weft__symbols_clear(&symbols);
    free(text);
    weft_cancel(task);
    weft_join(task);
}

FRAME static int recurse(void *depth) {
    return keep(depth ? recurse((void *)((uintptr_t)depth - 1)) : wait_forever(NULL));
}

VIRTUAL_TEST(unwind, marks_a_backtrace_that_is_cut) {
    weft_task *task = weft_spawn(recurse, (void *)100);
    settle();
    char *text = dump_now();
    CHECK_EQ(count_of(text, "    ...\n"), 1);
    CHECK_GE(count_of(text, "    recurse ("), WEFT__MOST_FRAMES / 2);
    free(text);
    weft_cancel(task);
    weft_join(task);
}

static uintptr_t random_word(struct rng *rng, uintptr_t stack, size_t size) {
    switch (rng_below(rng, 6)) {
    case 0:
        return stack - 64 + rng_below(rng, (uint32_t)size + 128);
    case 1:
        return stack + sizeof stack * rng_below(rng, (uint32_t)(size / sizeof stack));
    case 2:
        return (uintptr_t)qsort + rng_below(rng, 200000);
    case 3:
        return (uintptr_t)rng_below(rng, UINT32_MAX) << rng_below(rng, 40);
    default:
        return (uintptr_t)weft_spawn - 20000 + rng_below(rng, 40000);
    }
}

Test(unwind, stays_inside_a_stack_of_nonsense) {
    size_t page = (size_t)getpagesize();
    char *memory = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    uintptr_t *words = (uintptr_t *)(void *)(memory + page);
    CHECK_OK(mprotect(words, page, PROT_READ | PROT_WRITE));

    struct weft__unwinder unwinder = {0};
    size_t deepest = 0;
    for (uint64_t seed = 1; seed <= 1000; seed++) {
        struct rng rng = {seed};
        for (size_t i = 0; i < page / sizeof *words; i++)
            words[i] = random_word(&rng, (uintptr_t)words, page);
        struct weft__backtrace found;
        weft__unwind_switched_out(&unwinder, memory + page + 8 * rng_below(&rng, 512),
                                  memory + 2 * page, &found);
        CHECK_LE(found.count, WEFT__MOST_FRAMES);
        if (found.count > deepest) deepest = found.count;
    }
    CHECK_GE(deepest, 2); /* or no rule was ever applied */
    weft__unwinder_clear(&unwinder);
    munmap(memory, 3 * page);
}

Test(unwind, knows_no_rule_or_name_outside_code) {
    struct weft__symbols symbols = {0};
    uintptr_t strays[] = {0, 1, UINTPTR_MAX, (uintptr_t)&symbols};
    for (size_t i = 0; i < sizeof strays / sizeof *strays; i++) {
        CHECK(!weft__frame_rule_at(strays[i]).known);
        CHECK(!weft__symbol_at(&symbols, strays[i]).object);
    }
    CHECK(!weft__frame_rule_at((uintptr_t)&libc_count).known);
    CHECK_STR(weft__symbol_at(&symbols, (uintptr_t)&by_libc[3]).name, "by_libc");
    weft__symbols_clear(&symbols);
}
