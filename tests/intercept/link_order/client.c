#include "client.h"

#include <pthread.h>
#include <unistd.h>
#include <weft/intercept.h>
#include <weft/weft.h>

static int ends[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t was_read = PTHREAD_COND_INITIALIZER;
static char byte;

static int take(void *unused) {
    (void)unused;
    char got = 0;
    ssize_t count = read(ends[0], &got, 1);
    pthread_mutex_lock(&mutex);
    byte = got;
    pthread_cond_signal(&was_read);
    pthread_mutex_unlock(&mutex);
    return count == 1 ? 0 : -EIO;
}

static int give(void *unused) {
    (void)unused;
    if (usleep(1000) != 0 || write(ends[1], "x", 1) != 1) return -EIO;
    pthread_mutex_lock(&mutex);
    while (!byte) pthread_cond_wait(&was_read, &mutex);
    pthread_mutex_unlock(&mutex);
    return 0;
}

static int start_giver(void *unused) {
    return weft_intercept(give, unused);
}

static int start(void *unused) {
    weft_task *giver = weft_spawn(start_giver, NULL);
    int taken = weft_intercept(take, unused);
    int given = weft_join(giver);
    return taken < 0 ? taken : given;
}

int run_client(void) {
    return pipe(ends) == 0 ? weft_run_with(&(weft_config){.workers = 1}, start, NULL) : -errno;
}
