/* A soak test: many clients and an echo server in one process, over loopback.
 *
 * A client opens with a script that says how the server is to serve it, and how the connection is
 * to end. Its bytes follow from the script's seed, and both sides check each one. An error that the
 * script does not explain stops the process. */
#ifndef WEFT_TESTS_SOAK_H
#define WEFT_TESTS_SOAK_H

#include <stdatomic.h>
#include <string.h>
#include <weft/weft.h>

#include "support/check.h"
#include "support/rng.h"

enum style { WITH_STACK, WITHOUT_STACK, AS_PROTOCOL, AS_COPY, STYLES };

enum ending {
    CLEAN,
    CLIENT_RESETS,
    CLIENT_IS_CANCELLED,
    CLIENT_TIMES_OUT, /* while it writes and does not read */
    SERVER_RESETS,    /* once it has read `length` bytes */
    SERVER_TIMES_OUT, /* at the same point, waiting for more */
    ENDINGS
};

struct script {
    uint64_t seed;
    uint64_t length;
    uint32_t style, ending;
};

extern struct tally { atomic_ullong bytes, exchanges, timeouts, stalls, endings[ENDINGS]; } tally;

struct client {
    const char *address;
    int64_t pause; /* between exchanges, on average */
    weft_event *stop;
    struct rng rng;
};

/* Makes one connection after another, until `stop` is set. */
weft_fn run_client;
weft_handler serve_client;

static inline char byte_at(uint64_t seed, uint64_t offset) {
    struct rng rng = {seed + offset / 8};
    return (char)(rng_next(&rng) >> offset % 8 * 8);
}

static inline void check_bytes(const char *bytes, size_t size, uint64_t seed, uint64_t offset) {
    for (size_t i = 0; i < size; i++)
        CHECK_THAT(bytes[i] == byte_at(seed, offset + i), "byte %llu of a connection is wrong",
                   (unsigned long long)(offset + i));
    tally.bytes += size;
}

/* About as long as a reply takes, so that the two often race. */
static inline int64_t tiny_timeout(struct rng *rng) {
    return WEFT_US(1) << rng_below(rng, 12);
}

/* Whether a wait ran out of time, as opposed to any other outcome. */
static inline bool timed_out(ssize_t result) {
    tally.timeouts += result == -ETIMEDOUT;
    return result == -ETIMEDOUT;
}

#endif
