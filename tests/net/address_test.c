#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "base/compiler.h"
#include "net/address.h"
#include "net/resolver.h"
#include "support/rng.h"
#include "support/run.h"

static void check_reads_as(const char *text, const char *expected) {
    check_context("\"%s\"", text);
    weft_address address;
    char out[WEFT_ADDRESS_SIZE];
    CHECK_EQ(weft_resolve(text, &address, 1), 1);
    CHECK_EQ(weft_address_format(&address, out, sizeof out), strlen(expected));
    CHECK_STR(out, expected);
}

Test(address, numeric_forms_need_no_look_up) {
    static const char *const cases[][2] = {
        {"127.0.0.1:80", "127.0.0.1:80"},
        {" \t127.0.0.1:65535 \r\n", "127.0.0.1:65535"},
        {"0.0.0.0:0", "0.0.0.0:0"},
        {"127.0.0.1:0080", "127.0.0.1:80"},
        {"[::1]:443", "[::1]:443"},
        {"[2001:DB8:0::1]:1\n", "[2001:db8::1]:1"},
        {"[::ffff:127.0.0.1]:5", "127.0.0.1:5"},
        {"[fe80::1%7]:5", "[fe80::1%7]:5"},
        {"[fe80::1%lo]:5", "[fe80::1%1]:5"},
        {":80", "[::1]:80"},
        {"unix:/tmp/a b:80", "unix:/tmp/a b:80"},
        {" UNIX:/Tmp/x\r\n", "unix:/Tmp/x"},
        {"unix:./80", "unix:./80"},
        {"unix:@name", "unix:@name"},
    };
    for (size_t i = 0; i < WEFT__COUNT_OF(cases); i++) check_reads_as(cases[i][0], cases[i][1]);
    CHECK_EQ(resolver_calls(), 0);
}

Test(address, malformed_text_is_never_guessed_at) {
    /* clang-format off */
    static const char *const cases[] = {
        NULL, "", " ", ":", "80", "localhost", "localhost:", "localhost:http", "localhost:65536",
        "localhost:-1", "localhost:+1", "localhost:0x50", "localhost:8 0", "localhost: 80",
        "localhost :80", "localhost:18446744073709551696", "localhost:80/", "http://localhost:80",
        "me@localhost:80", "local\nhost:80", "a..b:80", ".a:80", ".:80", "-a:80", "a-.b:80", "*:80",
        "b\xc3\xbc.test:80", "127.1:80", "127.0.1:80", "2130706433:80", "0x7f000001:80", "0X7F.1:80",
        "0177.0.0.1:80", "127.0.0.01:80", "127.0.0.256:80", "127.0.0.1.:80", "1.2.3.4.5:80", "0:80",
        "::1", "::1:80", "[::1]", "[::1]80", "[::1:80", "::1]:80", "[]:80", "[:80", "[127.0.0.1]:80",
        "[localhost]:80", "[::1%]:80", "[::1%4294967296]:80", "[::1%a%b]:80", "[ ::1]:80",
        "[::1%a-name-that-is-too-long]:80", "127.0.0.1%1:80", "unix:", "unix:@", "unix:80",
        "unix: /a", "unix:/a\nb"};
    /* clang-format on */
    for (size_t i = 0; i < WEFT__COUNT_OF(cases); i++) {
        check_context("case %zu", i);
        weft_address address;
        CHECK_EQ(weft_resolve(cases[i], &address, 1), -EINVAL);
    }
    CHECK_EQ(resolver_calls(), 0);
    CHECK_EQ(weft_resolve("[fe80::1%no-such]:80", &(weft_address){0}, 1), -ENODEV);
}

Test(address, lengths_hold_to_the_byte) {
    char text[400];
    char host[WEFT_HOST_SIZE];
    snprintf(text, sizeof text, "unix:/%0106d", 0);
    check_reads_as(text, text);
    snprintf(text, sizeof text, "unix:@%0107d", 0);
    check_reads_as(text, text);
    snprintf(text, sizeof text, "unix:/%0107d", 0);
    CHECK_EQ(weft_address_split(text, host, sizeof host), -EINVAL);
    for (int over = 0; over < 2; over++) {
        snprintf(text, sizeof text, "a%0*d:1", 62 + over, 0);
        CHECK_EQ(weft_address_split(text, host, sizeof host), over ? -EINVAL : 1);
        snprintf(text, sizeof text, "%063d.%063d.%063d.a%0*d.:65535", 0, 0, 0, 60 + over, 0);
        CHECK_EQ(weft_address_split(text, host, sizeof host), over ? -EINVAL : 65535);
    }
}

Test(address, split_gives_host_and_port) {
    char host[16];
    CHECK_EQ(weft_address_split(" 3Com_a.Test.:443\r\n", host, sizeof host), 443);
    CHECK_STR(host, "3com_a.test.");
    CHECK_EQ(weft_address_split("[FE80::1%1]:1", host, sizeof host), 1);
    CHECK_STR(host, "fe80::1");
    CHECK_EQ(weft_address_split(":0", host, sizeof host), 0);
    CHECK_STR(host, "");
    CHECK_EQ(weft_address_split("abcd:1", host, 4), -ENOSPC);
    CHECK_EQ(weft_address_split("unix:/a", host, sizeof host), -EAFNOSUPPORT);
}

Test(address, format_refuses_and_escapes) {
    weft_address address = {0};
    char text[WEFT_ADDRESS_SIZE];
    CHECK_EQ(weft_address_format(&address, text, sizeof text), -EAFNOSUPPORT);
    CHECK_EQ(weft_resolve("unix:/abc", &address, 1), 1);
    CHECK_EQ(weft_address_format(&address, text, strlen("unix:/abc")), -ENOSPC);
    address.local.sun_path[2] = '\n';
    CHECK_GE(weft_address_format(&address, text, sizeof text), 0);
    CHECK_STR(text, "unix:/a?c");
}

Test(address, equality_is_by_meaning) {
    static const char *const texts[] = {"127.0.0.1:1", "[::ffff:127.0.0.1]:1",
                                        "127.0.0.1:2", "127.0.0.2:1",
                                        "[::1]:1",     "[::1%1]:1",
                                        "unix:/a",     "unix:/ab",
                                        "unix:@a"};
    weft_address all[WEFT__COUNT_OF(texts)];
    for (size_t i = 0; i < WEFT__COUNT_OF(texts); i++) {
        CHECK_EQ(weft_resolve(texts[i], &all[i], 1), 1);
        for (size_t j = 0; j <= i; j++)
            CHECK_EQ(weft_address_equal(&all[i], &all[j]), i == j || i < 2);
    }
}

/* What is taken as a name is no number to libc, and what is numeric survives a round trip. */
Test(address, random_text_keeps_the_properties) {
    static const char *const pieces[] = {"0", "1", "255", "0x", "f", ".",     ".",    ":", "::",
                                         "[", "]", "%",   " ",  "-", "unix:", "1.2.", "/", "@"};
    struct rng rng = {1};
    int names = 0;
    int numbers = 0;
    for (int round = 0; round < 50000; round++) {
        char text[128];
        char *end = text;
        for (uint64_t n = 1 + rng_below(&rng, 7); n > 0; n--)
            end = stpcpy(end, pieces[rng_below(&rng, WEFT__COUNT_OF(pieces))]);
        stpcpy(end, ":80");
        struct weft__endpoint first;
        struct weft__endpoint second;
        if (weft__address_parse(text, &first) < 0) continue;
        check_context("\"%s\"", text);
        if (first.address.size == 0) {
            CHECK(!inet_aton(first.host, NULL));
            names++;
            continue;
        }
        CHECK_GE(weft_address_format(&first.address, text, sizeof text), 1);
        CHECK_OK(weft__address_parse(text, &second));
        CHECK(weft_address_equal(&first.address, &second.address));
        numbers++;
    }
    CHECK(names > 100 && numbers > 100);
}
