/* Stand-ins for the library's calls, which go wrong in the way that $FAULT names. They show that
 * each check of weft-stress can fail. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <weft/weft.h>

#define STAND_IN(call) __typeof__(weft_##call) faulty_##call
STAND_IN(join);
STAND_IN(self);
STAND_IN(sleep);
STAND_IN(queue_get);
STAND_IN(mutex_lock);
STAND_IN(mutex_unlock);
STAND_IN(read_exact);
STAND_IN(close);
STAND_IN(semaphore_acquire);
STAND_IN(file_read);
STAND_IN(file_write);
STAND_IN(runtime_start);

static bool always(const char *fault) {
    const char *chosen = getenv("FAULT");
    return chosen && strcmp(chosen, fault) == 0;
}

static bool once(const char *fault) {
    static atomic_bool struck;
    return always(fault) && !atomic_exchange(&struck, true);
}

int faulty_join(weft_task *task) {
    return weft_join(task) ^ once("wrong result");
}

weft_task *faulty_self(void) {
    return once("wrong task") ? NULL : weft_self();
}

int faulty_sleep(int64_t duration) {
    return always("short sleep") ? 0 : weft_sleep(duration);
}

int faulty_queue_get(weft_queue *queue, void *item) {
    int result = weft_queue_get(queue, item);
    if (once("wrong item")) *(unsigned char *)item ^= 1;
    return result;
}

int faulty_mutex_lock(weft_mutex *mutex) {
    return always("no lock") ? 0 : weft_mutex_lock(mutex);
}

int faulty_mutex_unlock(weft_mutex *mutex) {
    return always("no lock") ? 0 : weft_mutex_unlock(mutex);
}

ssize_t faulty_read_exact(weft_stream *stream, void *buffer, size_t size) {
    ssize_t result = weft_read_exact(stream, buffer, size);
    if (once("wrong byte")) ((unsigned char *)buffer)[size - 1] ^= 1;
    return result;
}

int faulty_close(weft_stream *stream) {
    if (once("leak") && socket(AF_UNIX, SOCK_STREAM, 0) < 0) abort();
    return weft_close(stream);
}

int faulty_semaphore_acquire(weft_semaphore *semaphore) {
    return once("false permit") ? 0 : weft_semaphore_acquire(semaphore);
}

ssize_t faulty_file_read(weft_file *file, void *buffer, size_t size, int64_t offset) {
    ssize_t result = weft_file_read(file, buffer, size, offset);
    if (once("wrong block")) ((unsigned char *)buffer)[size - 1] ^= 1;
    return result;
}

ssize_t faulty_file_write(weft_file *file, const void *data, size_t size, int64_t offset) {
    if (always("no request")) return pwrite(weft_file_fd(file), data, size, offset);
    return once("lost write") ? (ssize_t)size : weft_file_write(file, data, size, offset);
}

int faulty_runtime_start(weft_runtime **out, const weft_config *config) {
    weft_config changed = *config;
    if (always("wrong thread")) changed.io = WEFT_IO_AUTO;
    return weft_runtime_start(out, &changed);
}
