#include "inspect/text.h"

#include <locale.h>
#include <wchar.h>

#include "base/log.h"
#include "base/utf8.h"
#include "helpers.h"
#include "support/rng.h"
#include "support/run.h"

static int put_samples(FILE *out, void *unused) {
    (void)unused;
    static const uint64_t values[] = {0, 1, 1500, 2000, 1002030, UINT64_MAX};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        weft__put_decimal(out, values[i], 3);
        fputc(' ', out);
    }
    weft__put_json(out, ODD_NAME);
    return 0;
}

Test(text, writes_exact_decimals_and_json) {
    char *text;
    CHECK_GE(weft__render(&text, put_samples, NULL), 1);
    CHECK_STR(text, "0 0.001 1.5 2 1002.03 18446744073709551.615 "
                    "\"a\\\"b\\\\c\\u000a\\u001b%s\\ufffd\\u0085\xc3\xa9\"");
    free(text);
}

Test(text, refuses_overlong_surrogate_cut_and_too_large_characters) {
    static const char *const bad[] = {
        "\x80",     "\xc0\x80",         "\xe0\x9f\xbf",        "\xed\xa0\x80",
        "\xe2\x82", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        struct weft__character first = weft__utf8_next(bad[i]);
        CHECK(!first.printable && first.length == 1 && first.code == 0xfffd);
    }
    struct weft__character last = weft__utf8_next("\xf4\x8f\xbf\xbf");
    CHECK(last.printable && last.length == 4 && last.code == 0x10ffff);
}

Test(text, escapes_any_bytes_into_one_valid_line_that_fits) {
    CHECK(setlocale(LC_CTYPE, "C.UTF-8"));
    static const char pieces[] = "a\n\x7f\x80\x9f\xa8\xbf\xc2\xe2\xed\xf0\xf4\xff";
    for (uint64_t seed = 1; seed <= 5000; seed++) {
        check_context("seed %d", (int)seed);
        struct rng rng = {seed};
        char text[16] = {0};
        for (size_t i = 0; i < sizeof text - 1; i++)
            text[i] = pieces[rng_below(&rng, sizeof pieces - 1)];
        char line[64];
        size_t size = 1 + rng_below(&rng, sizeof line);
        CHECK_LE(weft__escape(line, size, text), size - 1);
        wchar_t wide[sizeof line];
        size_t count = mbstowcs(wide, line, sizeof line);
        CHECK_LE(count, sizeof line - 1);
        CHECK(count != (size_t)-1);
        for (size_t i = 0; i < count; i++)
            CHECK(wide[i] >= ' ' && (wide[i] < 0x7f || wide[i] > 0x9f));
    }
}
