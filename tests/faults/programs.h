/* The programs that the sweep runs, which together use every feature. Each is the main task of a
 * runtime. It passes any error on, gives back all that it took, and aborts on a wrong result. */
#ifndef WEFT_TESTS_FAULTS_PROGRAMS_H
#define WEFT_TESTS_FAULTS_PROGRAMS_H

#include <stdlib.h>
#include <string.h>
#include <weft/tls.h>
#include <weft/weft.h>

#include "support/check.h"

weft_fn use_tasks, use_primitives, use_sharing, use_threads, use_reports;
weft_fn use_tcp, use_local_socket, use_tls_settings, use_tls, use_server, use_hand_over, use_udp;
weft_fn use_files, use_processes, use_signals;

/* Gives the result of `call`, or returns it if it is an error. */
#define TRY(call)                                                                                  \
    __extension__({                                                                                \
        ssize_t try_result = (call);                                                               \
        if (try_result < 0) return (int)try_result;                                                \
        try_result;                                                                                \
    })

/* `OWNED(stream) peer` declares a `weft_stream *` that is given up when its block is left. */
#define OWNED(kind) __attribute__((cleanup(drop_##kind))) weft_##kind *
#define DEFINE_OWNED(kind, drop)                                                                   \
    static inline void drop_##kind(weft_##kind **object) {                                         \
        (void)drop(*object);                                                                       \
    }

typedef char weft_text;
DEFINE_OWNED(text, free)
DEFINE_OWNED(stream, weft_close)
DEFINE_OWNED(listener, weft_listener_close)
DEFINE_OWNED(udp, weft_udp_close)
DEFINE_OWNED(tls, weft_tls_free)
DEFINE_OWNED(file, weft_file_close)
DEFINE_OWNED(process, weft_process_close)
DEFINE_OWNED(signals, weft_signals_close)
DEFINE_OWNED(queue, weft_queue_free)
DEFINE_OWNED(future, weft_future_release)
DEFINE_OWNED(runtime, weft_runtime_free)

/* Numbered lines, which the file "sample" in the working directory holds too. */
enum { SAMPLE_LINE = 16, SAMPLE_SIZE = 6000 * SAMPLE_LINE };
extern char sample[SAMPLE_SIZE + 1];
extern int sample_fd;

static inline void check_sample(const void *bytes, size_t offset, size_t size) {
    CHECK_LE(offset + size, SAMPLE_SIZE);
    CHECK_THAT(memcmp(bytes, sample + offset, size) == 0, "wrong bytes after %zu", offset);
}

#endif
