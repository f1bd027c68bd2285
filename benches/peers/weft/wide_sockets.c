#include "wide.h"

#include <time.h>
#include <unistd.h>

enum { CHUNK = 64 * 1024, LINES = 4000000, LINE_SIZE = 40, LINES_PER_WRITE = 1000 };

static int leave_plain(weft_stream *stream) {
    (void)stream;
    return 0;
}

static const struct transport plain = {leave_plain, leave_plain}, *transport;
static struct server server;
static long operations_each;

static weft_stream *open_client(void) {
    weft_stream *stream = server_connect(&server);
    MUST(transport->client(stream));
    return stream;
}

static double serve_clients(const struct transport *via, weft_handler *handler, long clients,
                            long total, void (*client)(long id, long operations)) {
    transport = via;
    operations_each = total / clients;
    server_start(&server, 0, handler);
    double cost = share(clients, total, client);
    server_stop(&server);
    return cost;
}

static int echo_one_byte(weft_stream *peer, void *arg) {
    (void)arg;
    char byte;
    MUST(transport->server(peer));
    CHECK(weft_read(peer, &byte, 1) == 1);
    return (int)MUST(weft_write(peer, &byte, 1));
}

static void reconnect(long id, long connections) {
    (void)id;
    for (long i = 0; i < connections; i++) {
        weft_stream *stream = open_client();
        char byte = (char)i, reply[2];
        MUST(weft_write(stream, &byte, 1));
        CHECK(weft_read(stream, reply, 2) == 1 && *reply == byte);
        CHECK(weft_read(stream, reply, 2) == 0);
        weft_close(stream);
    }
}

double churn_over(const struct transport *via, long connections) {
    return serve_clients(via, echo_one_byte, 10 * scale, connections, reconnect);
}

static int send_chunks(weft_stream *peer, void *arg) {
    (void)arg;
    unsigned char block[CHUNK];
    for (int i = 0; i < CHUNK; i++) block[i] = (unsigned char)i;
    MUST(transport->server(peer));
    for (long i = 0; i < operations_each; i++) MUST(weft_write(peer, block, CHUNK));
    return 0;
}

static void receive_chunks(long id, long chunks) {
    (void)id;
    weft_stream *stream = open_client();
    unsigned char buffer[CHUNK];
    long got = 0;
    for (ssize_t n; (n = MUST(weft_read(stream, buffer, CHUNK))) > 0;) {
        got += n;
        CHECK(buffer[n - 1] == (unsigned char)(got - 1));
    }
    CHECK(got == chunks * CHUNK);
    weft_close(stream);
}

double bulk_over(const struct transport *via, long chunks) {
    return serve_clients(via, send_chunks, scale, chunks, receive_chunks);
}

static int send_lines(weft_stream *peer, void *arg) {
    (void)arg;
    char block[LINES_PER_WRITE * LINE_SIZE];
    for (size_t i = 0; i < sizeof block; i++) block[i] = (i + 1) % LINE_SIZE ? 'x' : '\n';
    for (long i = operations_each / LINES_PER_WRITE; i > 0; i--) {
        MUST(weft_write(peer, block, sizeof block));
    }
    return 0;
}

static void read_lines(long id, long count) {
    (void)id;
    weft_stream *stream = open_client();
    char line[256];
    for (long i = count / LINES_PER_WRITE * LINES_PER_WRITE; i > 0; i--) {
        CHECK(weft_read_line(stream, line, sizeof line) == LINE_SIZE);
    }
    weft_close(stream);
}

static void converse(long id, long trips) {
    (void)id;
    weft_stream *stream = open_client();
    for (long i = 0, reply; i < trips; i++) {
        MUST(weft_write(stream, &i, sizeof i));
        CHECK(weft_read_exact(stream, &reply, sizeof reply) == sizeof reply && reply == i);
    }
    weft_close(stream);
}

static int send_frames(weft_stream *peer, void *arg) {
    (void)arg;
    for (long frame[2] = {0}; frame[0] < operations_each; frame[0]++) {
        MUST(weft_write_buffered(peer, frame, sizeof frame));
    }
    return weft_flush(peer);
}

static void read_frames(long id, long count) {
    (void)id;
    weft_stream *stream = open_client();
    for (long i = 0, frame[2]; i < count; i++) {
        CHECK(weft_read_exact(stream, frame, sizeof frame) == sizeof frame && frame[0] == i);
    }
    weft_close(stream);
}

static double conversation(void) {
    return serve_clients(&plain, echo_with_stack, scale, 20000, converse);
}

static double frames(void) {
    return serve_clients(&plain, send_frames, scale, 4000000, read_frames);
}

static double churn(void) {
    return churn_over(&plain, 3000);
}

static double bulk(void) {
    return bulk_over(&plain, 16384);
}

static double lines(void) {
    return serve_clients(&plain, send_lines, scale, LINES, read_lines);
}

const struct workload socket_workloads[] = {
    {"conversation", conversation},
    {"churn", churn},
    {"bulk", bulk},
    {"lines", lines},
    {"frames", frames},
    {0},
};

static int scratch;

static int obey(weft_stream *peer, void *arg) {
    (void)arg;
    static char block[1 << 20];
    for (char command; weft_read(peer, &command, 1) == 1;
         WEFT_IGNORE(weft_write(peer, &command, 1))) {
        if (command == 's') {
            struct timespec nap = {.tv_sec = 1};
            while (nanosleep(&nap, &nap) < 0) {
            }
        } else if (command == 'f') {
            CHECK(pwrite(scratch, block, sizeof block, 0) == sizeof block && fsync(scratch) == 0);
        } else if (command == 'c') {
            for (int64_t start = weft_now(); weft_now() - start < WEFT_SECONDS(1);) {
            }
        }
    }
    return 0;
}

int hog(void *port) {
    scratch = scratch_file();
    server_start(&server, number_of(port), obey);
    return weft_join(server.task);
}
