#include <criterion/criterion.h>
#include <stdio.h>
#include <weft/version.h>

Test(version, the_library_and_its_headers_agree) {
    char text[32];
    (void)snprintf(text, sizeof text, "%u.%u.%u", weft_version() >> 16, weft_version() >> 8 & 0xff,
                   weft_version() & 0xff);
    cr_assert_eq(weft_version(), WEFT_VERSION);
    cr_assert_str_eq(weft_version_string(), text);
}
