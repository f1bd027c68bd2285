#include "inspect/unwind.h"

#include <execinfo.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "helpers.h"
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

static int line_of_wait, line_of_call;

static inline __attribute__((always_inline)) int wait_inline(void) {
    return keep((line_of_wait = __LINE__, wait_forever(NULL)));
}

FRAME static int call_inline(void *unused) {
    (void)unused;
    return keep((line_of_call = __LINE__, wait_inline()));
}

VIRTUAL_TEST(unwind, gives_lines_and_inlined_frames) {
    weft_detach(weft_spawn(call_inline, NULL));
    settle();
    char inlined[128];
    char caller[128];
    snprintf(inlined, sizeof inlined,
             "    wait_inline (inlined) at unwind_test.c:%d\n    call_inline (", line_of_wait);
    snprintf(caller, sizeof caller, ") at unwind_test.c:%d\n", line_of_call);
    char *text = dump_now();
    CHECK_IN_ORDER(text, inlined, caller);
    free(text);
}

FRAME static int wait_below_large_frame(void *unused) {
    volatile char frame[100 * 1024];
    frame[0] = 0;
    return keep(wait_forever(unused)) + frame[0];
}

VIRTUAL_TEST(unwind, reaches_the_end_of_many_deep_stacks) {
    for (int i = 0; i < 30; i++) weft_detach(weft_spawn(wait_below_large_frame, NULL));
    settle();
    char *text = dump_now();
    CHECK_IN_ORDER(text, "\n30 tasks: waiting", "    wait_below_large_frame (");
    CHECK_THAT(!strstr(text, "..."), "a cut backtrace in:\n%s", text);
    free(text);
}

/* With no descriptor to spare, the library cannot be loaded. */
VIRTUAL_TEST(unwind, says_what_to_install_and_needs_no_restart) {
    weft_detach(weft_spawn(call_inline, NULL));
    settle();
    struct rlimit limit;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
    char *text = dump_now();
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &limit));
    CHECK_EQ(count_of(text, "install elfutils' libdw"), 1);
    CHECK_CONTAINS(text, "  function: inspect_test+0x");
    free(text);
    text = dump_now();
    CHECK(strstr(text, "    call_inline (") && !strstr(text, "libdw"));
    free(text);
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
    for (uint64_t seed = 1; seed <= 300; seed++) {
        struct rng rng = {seed};
        for (size_t i = 0; i < page / sizeof *words; i++)
            words[i] = random_word(&rng, (uintptr_t)words, page);
        struct weft__backtrace found;
        size_t skipped = 8 * (size_t)rng_below(&rng, 512);
        const char *sp = memory + page + skipped;
        struct weft__stack_view view = {sp, (uintptr_t)sp, page - skipped};
        weft__unwind_switched_out(&unwinder, &view, &found);
        CHECK_LE(found.count, WEFT__MOST_FRAMES);
        if (found.count > deepest) deepest = found.count;
    }
    CHECK_GE(deepest, 2); /* or no rule was ever applied */
    weft__symbols_clear(&unwinder.symbols);
    munmap(memory, 3 * page);
}

Test(unwind, knows_no_name_outside_the_objects) {
    struct weft__symbols symbols = {0};
    uintptr_t strays[] = {0, 1, UINTPTR_MAX, (uintptr_t)&symbols};
    for (size_t i = 0; i < sizeof strays / sizeof *strays; i++) {
        struct weft__source_line lines[WEFT__MOST_INLINED + 1];
        CHECK(weft__source_lines(&symbols, strays[i], lines) == 1 && !lines[0].file);
        CHECK(!weft__symbol_at(&symbols, strays[i]).object);
    }
    CHECK_STR(weft__symbol_at(&symbols, (uintptr_t)&by_libc[3]).name, "by_libc");
    weft__symbols_clear(&symbols);
}
