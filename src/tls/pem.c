/* Reading a PEM file. OpenSSL takes a line that is not exactly a block's first for a comment, so it
 * would skip a certificate that was indented or badly pasted, and say nothing. */
#include <fcntl.h>
#include <openssl/err.h>
#include <string.h>
#include <unistd.h>

#include "tls.h"

enum {
    LARGEST_FILE = 64 << 20, /* so that a path such as /dev/zero is an error */
    SHORTEST_KEY_TEXT = 43,  /* 256 bits in Base64 */
};

#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
#define DASHES "-----"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int weft__pem_refuse_passphrase(char *buffer, int size, int writing, void *asked) {
    (void)buffer, (void)size, (void)writing;
    *(bool *)asked = true;
    return -1;
}

/* A key may also come without its first and last lines, or encoded once more. */
static bool may_be_key_text(const char *text) {
    for (const char *at = text; *at; at++)
        if (strspn(at, BASE64) >= SHORTEST_KEY_TEXT) return true;
    return false;
}

static int fail_to_read(const char *option, const char *path, int code, weft_tls_error *error) {
    char buffer[128];
    const char *reason = strerror_r(-code, buffer, sizeof buffer);
    if (may_be_key_text(path))
        return weft__tls_fail(error, code,
                              "cannot read `%s`: %s (it must be a file's path, and is not shown "
                              "since it may be a key's text)",
                              option, reason);
    return weft__tls_fail(error, code, "cannot read `%s` from %.150s: %s", option, path, reason);
}

static int copy_file(BIO *to, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) return -errno;
    char buffer[4096];
    int error = 0;
    while (!error) {
        ssize_t count = read(fd, buffer, sizeof buffer);
        if (count == 0) break;
        if (count < 0)
            error = errno == EINTR ? 0 : -errno;
        else if (BIO_ctrl_pending(to) >= LARGEST_FILE)
            error = -EFBIG;
        else if (BIO_write(to, buffer, (int)count) != count)
            error = -ENOMEM;
    }
    OPENSSL_cleanse(buffer, sizeof buffer);
    close(fd);
    return error;
}

struct line {
    const char *text;
    size_t size;
};

static bool contains(struct line line, const char *part) {
    return memmem(line.text, line.size, part, strlen(part));
}

static bool starts_with(struct line line, const char *part) {
    return line.size >= strlen(part) && memcmp(line.text, part, strlen(part)) == 0;
}

static struct line without_first(struct line line, size_t count) {
    return (struct line){line.text + count, line.size - count};
}

/* What is wrong with the line, or NULL. `*in_block` follows the blocks from line to line. */
static const char *fault_in(struct line line, bool *in_block) {
    if (starts_with(line, BYTE_ORDER_MARK)) line = without_first(line, strlen(BYTE_ORDER_MARK));
    while (line.size && (unsigned char)line.text[line.size - 1] <= ' ') line.size--;
    struct line visible = line;
    while (starts_with(visible, " ") || starts_with(visible, "\t"))
        visible = without_first(visible, 1);

    bool begins = contains(line, "-BEGIN ");
    bool ends = contains(line, "-END ");
    if (starts_with(visible, "#") || !(begins || ends)) return NULL;
    if (visible.size < line.size) return "is indented";
    if (begins && ends) return "has both BEGIN and END, so a line break is missing";
    if (!starts_with(line, begins ? DASHES "BEGIN " : DASHES "END ") ||
        !starts_with(without_first(line, line.size - strlen(DASHES)), DASHES))
        return "must begin and end with five dashes";
    if (begins == *in_block) return begins ? "begins a block inside another" : "ends no block";
    *in_block = begins;
    return NULL;
}

static int check_blocks(BIO *file, const char *path, weft_tls_error *error) {
    char *text;
    size_t size = (size_t)BIO_get_mem_data(file, &text);
    bool in_block = false;
    for (size_t at = 0, number = 1; at < size; number++) {
        const char *end = memchr(text + at, '\n', size - at);
        struct line line = {text + at, end ? (size_t)(end - text) - at : size - at};
        const char *fault = fault_in(line, &in_block);
        if (fault)
            return weft__tls_fail(error, -EINVAL, "line %zu of %.150s %s", number, path, fault);
        at += line.size + 1;
    }
    return in_block ? weft__tls_fail(error, -EINVAL, "%.150s ends inside a block", path) : 0;
}

int weft__pem_read(BIO **out, const char *option, const char *path, weft_tls_error *error) {
    *out = NULL;
    if (strstr(path, DASHES "BEGIN") || strstr(path, "PRIVATE KEY" DASHES))
        return weft__tls_fail(error, -EINVAL, "`%s` must be a file's path, not PEM text", option);
    BIO *file = BIO_new(BIO_s_secmem());
    int result = file ? copy_file(file, path) : -ENOMEM;
    result = result ? fail_to_read(option, path, result, error) : check_blocks(file, path, error);
    if (result) {
        BIO_free(file);
        return result;
    }
    /* Then its end is an end, and BIO_reset goes back to the start. */
    BIO_set_mem_eof_return(file, 0);
    BIO_set_flags(file, BIO_FLAGS_NONCLEAR_RST);
    *out = file;
    return 0;
}
