#include "base/own_calls.h"

#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
#include <weft/interpose.h>

#include "base/compiler.h"

/* Volatile, since the compiler is told that some of these functions never call back. Nothing that
 * touches it is inlined, since the caller may have been on another thread a moment ago. */
static _Thread_local volatile unsigned depth;

WEFT__NOINLINE bool weft_is_own_call(void) {
    return depth > 0;
}

WEFT__NOINLINE void weft__own_call_begin(void) {
    depth++;
}

WEFT__NOINLINE void weft__own_call_end(void) {
    depth--;
}

#define WRAP(result, name, parameters, arguments)                                                  \
    __typeof__(name) weft__own_##name;                                                             \
    WEFT__NOINLINE result weft__own_##name parameters {                                            \
        depth++;                                                                                   \
        result value = name arguments;                                                             \
        depth--;                                                                                   \
        return value;                                                                              \
    }

WEFT__OWN_CALLS(WRAP)
