#include "inspect/memory.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/compiler.h"

enum { SMALLEST_PAGE = 4096 };

WEFT__NOINLINE __attribute__((no_sanitize("address", "thread"))) uintptr_t
weft__glance(const void *word) {
    return *(const volatile uintptr_t *)word;
}

size_t weft__copy_readable(void *to, uintptr_t from, size_t size) {
    pid_t self = gettid();
    size_t done = 0;
    while (done < size) {
        size_t step = WEFT__MIN(size - done, SMALLEST_PAGE - (from + done) % SMALLEST_PAGE);
        struct iovec local = {(char *)to + done, step};
        struct iovec remote = {(void *)(from + done), step};
        if (syscall(SYS_process_vm_readv, self, &local, 1L, &remote, 1L, 0L) != (long)step) break;
        done += step;
    }
    return done;
}
