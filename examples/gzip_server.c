/* A server that compresses in the background, and answers at once however much of that there is.
 *
 *     gzip_server 127.0.0.1:7000
 *     echo ping | nc -N 127.0.0.1 7000
 *     { echo gzip; cat FILE; } | nc -N 127.0.0.1 7000 > FILE.gz
 *
 * A client sends one line. After "gzip", all that follows comes back compressed. */
#include <stdlib.h>
#include <strings.h>
#include <zlib.h>

#include "server.h"

enum { CHUNK = 256 * 1024, GZIP_WINDOW = MAX_WBITS + 16, MEMORY_LEVEL = 8 };

#define PATIENCE WEFT_SECONDS(60)

struct compressor {
    z_stream zlib;
    unsigned char input[CHUNK], output[CHUNK];
};

/* Returns how many bytes of output it has made. Only this step runs in the background: the I/O
 * around it is short, and belongs on a worker. */
static size_t compress_some(struct compressor *compressor, bool is_last) {
    compressor->zlib.next_out = compressor->output;
    compressor->zlib.avail_out = CHUNK;
    weft_priority usual = weft_set_priority(WEFT_PRIORITY_BACKGROUND);
    deflate(&compressor->zlib, is_last ? Z_FINISH : Z_NO_FLUSH);
    weft_set_priority(usual);
    return CHUNK - compressor->zlib.avail_out;
}

/* Returns how many bytes it has read: 0 once the output is complete. */
static ssize_t pass_chunk(weft_stream *client, struct compressor *compressor) {
    WEFT_TIMEOUT(PATIENCE);
    ssize_t size = weft_read(client, compressor->input, CHUNK);
    if (size < 0) return size;
    compressor->zlib.next_in = compressor->input;
    compressor->zlib.avail_in = (unsigned)size;
    for (size_t made = CHUNK; made == CHUNK;) {
        made = compress_some(compressor, size == 0);
        ssize_t written = made ? weft_write(client, compressor->output, made) : 0;
        if (written < 0) return written;
    }
    return size;
}

static int compress_the_rest(weft_stream *client) {
    struct compressor *compressor = calloc(1, sizeof *compressor);
    ssize_t size = -ENOMEM;
    if (compressor && deflateInit2(&compressor->zlib, Z_BEST_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
                                   MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK) {
        do size = pass_chunk(client, compressor);
        while (size > 0);
        deflateEnd(&compressor->zlib);
    }
    free(compressor);
    return (int)size;
}

static int say(weft_stream *client, const char *text) {
    ssize_t written = weft_write(client, text, strlen(text));
    return written < 0 ? (int)written : 0;
}

static int serve_client(weft_stream *client, void *unused) {
    (void)unused;
    char line[64], command[sizeof line] = "";
    {
        WEFT_TIMEOUT(PATIENCE);
        ssize_t size = weft_read_line(client, line, sizeof line);
        if (size <= 0 && size != -EMSGSIZE) return (int)size;
        if (size > 0 && sscanf(line, "%63s %c", command, &(char){0}) != 1) command[0] = '\0';
    }
    if (strcasecmp(command, "gzip") == 0) return compress_the_rest(client);
    if (strcasecmp(command, "ping") == 0) return say(client, "pong\n");
    int error = say(client, "the first line must be \"ping\" or \"gzip\"\n");
    return error ? error : hear_client_out(client);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: gzip_server ADDRESS\n", stderr);
        return 2;
    }
    return serve_until_signal(
        (struct server){argv[1], serve_client, NULL, WEFT_SECONDS(30), .argv = argv});
}
