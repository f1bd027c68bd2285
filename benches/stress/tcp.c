/* The phase of loopback TCP: a task at each end of each connection. */
#include "host.h"
#include "phase.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROUND_TRIPS = 10,
    MESSAGE_WORDS = 8,
    PAIRS_PER_LISTENER = 8192, /* well below the client ports that one listener allows */
    SPARE_DESCRIPTORS = 16,
};

struct connections {
    weft_stream **streams;
    atomic_size_t bytes_echoed;
};

static int connect_to(struct run *run, weft_listener *listener, weft_stream *streams[],
                      size_t count) {
    char address[WEFT_ADDRESS_SIZE];
    TRY(run, weft_listener_address(listener, address, sizeof address));
    for (size_t i = 0; i < count; i++) {
        TRY(run, weft_connect(&streams[2 * i], address));
        TRY(run, weft_accept(listener, &streams[2 * i + 1]));
    }
    return 0;
}

int connect_pairs(struct run *run, weft_stream *streams[], size_t count) {
    for (size_t done = 0; done < count; done += PAIRS_PER_LISTENER) {
        weft_listener *listener;
        TRY(run, weft_listen(&listener, "127.0.0.1:0"));
        size_t batch = count - done < PAIRS_PER_LISTENER ? count - done : PAIRS_PER_LISTENER;
        int result = connect_to(run, listener, streams + 2 * done, batch);
        weft_listener_close(listener);
        if (result < 0) return result;
    }
    return 0;
}

static int ask(struct run *run, weft_stream *stream, size_t id) {
    uint64_t message[MESSAGE_WORDS], reply[MESSAGE_WORDS];
    for (size_t round = 0; round < ROUND_TRIPS; round++) {
        for (size_t i = 0; i < MESSAGE_WORDS; i++) {
            message[i] = scramble((id * ROUND_TRIPS + round) * MESSAGE_WORDS + i);
        }
        int64_t began = weft_now();
        TRY(run, weft_write(stream, message, sizeof message));
        ssize_t got = weft_read_exact(stream, reply, sizeof reply);
        if (got < 0) return fail_call(run, "weft_read_exact", (int)got);
        histogram_add(&run->latencies, weft_now() - began);
        if (got == 0 || memcmp(message, reply, sizeof reply) != 0) {
            return fail(run, "a reply differs from its request");
        }
    }
    ssize_t extra = weft_read(stream, reply, sizeof reply);
    if (extra < 0) return fail_call(run, "weft_read", (int)extra);
    return expect(run, "the count of bytes after the last reply", (uint64_t)extra, 0);
}

/* This end closes first, so that TIME_WAIT holds the listener's port and not thousands. */
static int echo(struct run *run, weft_stream *stream) {
    struct connections *connections = run->state;
    uint64_t buffer[MESSAGE_WORDS];
    size_t echoed = 0;
    while (echoed < ROUND_TRIPS * sizeof buffer) {
        ssize_t got = weft_read(stream, buffer, sizeof buffer);
        if (got < 0) return fail_call(run, "weft_read", (int)got);
        if (got == 0) break;
        TRY(run, weft_write(stream, buffer, (size_t)got));
        echoed += (size_t)got;
    }
    connections->bytes_echoed += echoed;
    return 0;
}

static int ask_or_echo(struct run *run, size_t id) {
    struct connections *connections = run->state;
    weft_stream *stream = connections->streams[id];
    connections->streams[id] = NULL;
    int result = id % 2 ? echo(run, stream) : ask(run, stream, id);
    TRY(run, weft_close(stream));
    return result;
}

static int choose_pairs(struct run *run) {
    size_t wanted = (run->tasks + 1) / 2, limit = raise_descriptor_limit();
    size_t taken = open_descriptors("") + SPARE_DESCRIPTORS;
    size_t possible = limit > taken ? (limit - taken) / 2 : 0;
    if (!possible) return fail(run, "the hard limit of %zu descriptors leaves no room", limit);
    run->pairs = wanted < possible ? wanted : possible;
    if (run->pairs < wanted) {
        snprintf(run->note, sizeof run->note,
                 "ran %zu pairs and not %zu, because the hard limit on descriptors is %zu",
                 run->pairs, wanted, limit);
    }
    return 0;
}

int run_tcp(struct run *run) {
    TRY(run, choose_pairs(run));
    size_t ends = 2 * run->pairs, sockets = open_descriptors("socket:");
    struct connections connections = {calloc(ends, sizeof(weft_stream *))};
    if (!connections.streams) return fail_call(run, "calloc", -ENOMEM);
    run->state = &connections;
    int result = connect_pairs(run, connections.streams, run->pairs);
    if (result == 0) {
        result =
            run_crowd(run, &(struct crowd){ends, ask_or_echo, ROUND_TRIPS / 2, ROUND_TRIPS / 2});
    }
    for (size_t i = 0; i < ends; i++) weft_close(connections.streams[i]);
    free(connections.streams);
    if (result < 0) return result;

    TRY(run, expect(run, "the count of bytes echoed", connections.bytes_echoed,
                    run->operations * MESSAGE_WORDS * sizeof(uint64_t)));
    TRY(run, await_closes());
    return expect(run, "the count of open sockets", open_descriptors("socket:"), sockets);
}
