#ifndef WEFT_TESTS_FUZZ_H
#define WEFT_TESTS_FUZZ_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "support/check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* On the heap and no longer than it must be, so that AddressSanitizer sees any read past it. */
static inline char *copy_of(const void *data, size_t size) {
    char *copy = malloc(size);
    CHECK(copy);
    return memcpy(copy, data, size);
}

static inline char *text_of(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    CHECK(text);
    return text;
}

#endif
