/* A request gives the same outcome however much of it, or of what follows it, has arrived. */
#include "kv_server/resp.h"

#include <stdio.h>

#include "fuzz/fuzz.h"

static struct request whole, other;

static void check_same_words(void) {
    CHECK_EQ(other.count, whole.count);
    for (size_t i = 0; i < whole.count; i++) {
        CHECK_EQ(other.words[i].size, whole.words[i].size);
        CHECK(memcmp(other.words[i].data, whole.words[i].data, whole.words[i].size) == 0);
    }
}

static void check_start(const uint8_t *data, size_t size, ssize_t length) {
    char *start = copy_of(data, size);
    ssize_t result = resp_parse(&other, start, size);
    if (length < 0)
        CHECK_LE(result, 0);
    else
        CHECK_EQ(result, size < (size_t)length ? 0 : length);
    if (result > 0) check_same_words();
    free(start);
}

static void check_as_array(void) {
    char *array;
    size_t size;
    FILE *out = open_memstream(&array, &size);
    fprintf(out, "*%zu\r\n", whole.count);
    for (size_t i = 0; i < whole.count; i++) {
        fprintf(out, "$%zu\r\n", whole.words[i].size);
        fwrite(whole.words[i].data, 1, whole.words[i].size, out);
        fputs("\r\n", out);
    }
    fclose(out);
    CHECK_EQ(resp_parse(&other, array, size), size);
    check_same_words();
    free(array);
}

static void check_integer(struct text word) {
    int64_t value;
    char printed[32];
    if (!resp_parse_integer(word, &value)) return;
    CHECK_EQ(snprintf(printed, sizeof printed, "%lld", (long long)value), word.size);
    CHECK(memcmp(printed, word.data, word.size) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *bytes = copy_of(data, size);
    ssize_t length = resp_parse(&whole, bytes, size);
    CHECK(length <= (ssize_t)size && (length == -1) == (whole.error != NULL));
    if (size) check_start(data, data[size - 1] % size, length);
    if (length > 0) {
        check_start(data, (size_t)length - 1, length);
        check_start(data, (size_t)length, length);
        check_as_array();
        for (size_t i = 0; i < whole.count; i++) check_integer(whole.words[i]);
    }
    free(bytes);
    return 0;
}
