#include "resp.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum outcome { REFUSED = -1, INCOMPLETE, PARSED };

enum { MOST_LENGTH_DIGITS = 18 };

static const char too_many_words[] = "a request may have at most 1024 words";
static const char too_large[] = "a request may have at most 16 MiB";
static const char line_too_long[] = "an inline request may have at most 64 KiB";

struct parser {
    struct request *request;
    char *start, *at, *end;
};

static enum outcome refuse(struct parser *parser, const char *why) {
    parser->request->error = why;
    return REFUSED;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

bool resp_parse_integer(struct text text, int64_t *value) {
    bool is_negative = text.size > 0 && text.data[0] == '-';
    size_t first = is_negative;
    if (first == text.size || (text.data[first] == '0' && text.size > 1)) return false;
    *value = 0;
    for (size_t i = first; i < text.size; i++) {
        int digit = text.data[i] - '0';
        if (!is_digit(text.data[i]) || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, is_negative ? -digit : digit, value))
            return false;
    }
    return true;
}

static enum outcome parse_line_end(struct parser *parser, const char *otherwise) {
    size_t left = (size_t)(parser->end - parser->at);
    if ((left > 0 && parser->at[0] != '\r') || (left > 1 && parser->at[1] != '\n'))
        return refuse(parser, otherwise);
    if (left < 2) return INCOMPLETE;
    parser->at += 2;
    return PARSED;
}

/* "*3\r\n" or "$5\r\n", from its first byte. */
static enum outcome parse_length(struct parser *parser, size_t *length) {
    static const char bad_length[] = "a length must be digits and then CRLF";
    const char *digits = ++parser->at;
    for (*length = 0; parser->at < parser->end && is_digit(*parser->at); parser->at++) {
        if (parser->at - digits == MOST_LENGTH_DIGITS) return refuse(parser, too_large);
        *length = *length * 10 + (size_t)(*parser->at - '0');
    }
    if (parser->at == digits && parser->at < parser->end) return refuse(parser, bad_length);
    return parse_line_end(parser, bad_length);
}

static enum outcome parse_bulk_string(struct parser *parser, struct text *word) {
    if (parser->at == parser->end) return INCOMPLETE;
    if (*parser->at != '$') return refuse(parser, "expected '$'");
    enum outcome outcome = parse_length(parser, &word->size);
    if (outcome != PARSED) return outcome;
    if ((size_t)(parser->at - parser->start) + word->size + 2 > RESP_MOST_BYTES)
        return refuse(parser, too_large);
    if ((size_t)(parser->end - parser->at) < word->size) return INCOMPLETE;
    word->data = parser->at;
    parser->at += word->size;
    return parse_line_end(parser, "a string must have its length and then CRLF");
}

static enum outcome parse_array(struct parser *parser) {
    struct request *request = parser->request;
    size_t count;
    enum outcome outcome = parse_length(parser, &count);
    if (outcome == PARSED && count > RESP_MOST_WORDS) return refuse(parser, too_many_words);
    while (outcome == PARSED && request->count < count)
        outcome = parse_bulk_string(parser, &request->words[request->count++]);
    return outcome;
}

/* What follows a backslash between double quotes. */
static char parse_escape(struct parser *parser) {
    static const char names[] = "nrtba", meanings[] = "\n\r\t\b\a";
    char name = *parser->at++;
    if (name == 'x' && parser->end - parser->at >= 2 && isxdigit((unsigned char)parser->at[0]) &&
        isxdigit((unsigned char)parser->at[1])) {
        char digits[] = {parser->at[0], parser->at[1], '\0'};
        parser->at += 2;
        return (char)strtol(digits, NULL, 16);
    }
    const char *known = strchr(names, name);
    if (known) name = meanings[known - names];
    return name;
}

static bool is_at_word(const struct parser *parser) {
    return parser->at < parser->end && !isspace((unsigned char)*parser->at);
}

/* Writes the contents at `*out`, which never passes `at`. */
static enum outcome parse_quoted(struct parser *parser, char **out) {
    char quote = *parser->at++;
    while (parser->at < parser->end && *parser->at != quote) {
        char c = *parser->at++;
        if (c == '\\' && parser->at < parser->end && (quote == '"' || *parser->at == quote))
            c = parse_escape(parser);
        *(*out)++ = c;
    }
    if (parser->at == parser->end) return refuse(parser, "a quote is not closed");
    parser->at++;
    return is_at_word(parser) ? refuse(parser, "a space must follow a closing quote") : PARSED;
}

static enum outcome parse_word(struct parser *parser, struct text *word) {
    char *out = parser->at;
    word->data = out;
    enum outcome outcome = PARSED;
    if (*parser->at == '"' || *parser->at == '\'') {
        outcome = parse_quoted(parser, &out);
    } else {
        while (is_at_word(parser)) out = ++parser->at;
    }
    word->size = (size_t)(out - word->data);
    return outcome;
}

static enum outcome parse_inline(struct parser *parser) {
    struct request *request = parser->request;
    size_t size = (size_t)(parser->end - parser->at);
    bool is_at_limit = size >= RESP_MOST_INLINE_BYTES;
    char *newline = memchr(parser->at, '\n', is_at_limit ? RESP_MOST_INLINE_BYTES : size);
    if (!newline) return is_at_limit ? refuse(parser, line_too_long) : INCOMPLETE;

    for (parser->end = newline + 1; parser->at < parser->end;) {
        if (!is_at_word(parser)) {
            parser->at++;
        } else if (request->count == RESP_MOST_WORDS) {
            return refuse(parser, too_many_words);
        } else if (parse_word(parser, &request->words[request->count++]) == REFUSED) {
            return REFUSED;
        }
    }
    return PARSED;
}

ssize_t resp_parse(struct request *request, char *data, size_t size) {
    request->error = NULL;
    request->count = 0;
    if (size == 0) return 0;
    struct parser parser = {request, data, data, data + size};
    enum outcome outcome = data[0] == '*' ? parse_array(&parser) : parse_inline(&parser);
    return outcome == PARSED ? parser.at - data : outcome;
}
