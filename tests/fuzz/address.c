/* What parses means the same when it is printed and parsed again, or typed less tidily. */
#include "net/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#include "fuzz/fuzz.h"

static void check_means_the_same(const char *text, const struct weft__endpoint *expected) {
    struct weft__endpoint again;
    CHECK_THAT(weft__address_parse(text, &again) == 0, "\"%s\" is refused", text);
    CHECK(weft_address_equal(&again.address, &expected->address));
    CHECK_EQ(again.port, expected->port);
    if (!expected->address.size) CHECK_STR(again.host, expected->host);
}

static void check_untidy(const char *text, const struct weft__endpoint *endpoint) {
    char *untidy;
    CHECK_GE(asprintf(&untidy, " \t%s\r\n", text), 0);
    bool case_counts = endpoint->address.any.sa_family == AF_UNIX || strchr(text, '%');
    for (char *c = untidy; *c && !case_counts; c++) *c = (char)toupper((unsigned char)*c);
    check_means_the_same(untidy, endpoint);
    free(untidy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = text_of(data, size);
    struct weft__endpoint endpoint;
    int error = weft__address_parse(text, &endpoint);
    CHECK(error == 0 || error == -EINVAL || error == -ENODEV);
    if (!error) check_untidy(text, &endpoint);
    if (!error && endpoint.address.size) {
        char printed[WEFT_ADDRESS_SIZE];
        CHECK_GE(weft_address_format(&endpoint.address, printed, sizeof printed), 1);
        check_means_the_same(printed, &endpoint);
    } else if (!error) {
        /* getaddrinfo would take such a name for a number. */
        CHECK_THAT(!inet_aton(endpoint.host, &(struct in_addr){0}), "\"%s\" is a name", text);
    }
    free(text);
    return 0;
}
