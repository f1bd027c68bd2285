/* Await a library that answers through a callback on a thread of its own. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/weft.h>

/* The library. It knows nothing of weft, and the callback must free the answer. */

struct request {
    void (*done)(void *context, char *answer);
    void *context;
    pthread_t thread;
};

static void *library_thread(void *arg) {
    struct request *request = arg;
    usleep(50000);
    request->done(request->context, strdup("sunny"));
    return NULL;
}

static int library_ask(struct request *request) {
    return -pthread_create(&request->thread, NULL, library_thread, request);
}

/* The bridge. The callback has its own reference, so it may come after the task has given up. */

static void on_answer(void *future, char *answer) {
    if (weft_future_resolve(future, answer ? 0 : -ENOMEM, answer) < 0) free(answer);
    weft_future_release(future);
}

static int ask(struct request *request, void **answer) {
    weft_future *future = weft_future_new(free); /* frees an answer that nobody takes */
    if (!future) return -ENOMEM;
    *request = (struct request){.done = on_answer, .context = weft_future_retain(future)};
    int error = library_ask(request);
    if (error) weft_future_release(future); /* for the callback, which will not come */
    if (!error) error = weft_future_wait(future, answer);
    weft_future_release(future);
    return error;
}

static int ask_twice(void *arg) {
    struct request *requests = arg;
    const int64_t patience[2] = {WEFT_SECONDS(60), 0};
    for (int i = 0; i < 2; i++) {
        WEFT_TIMEOUT(patience[i]);
        void *answer = NULL;
        int error = ask(&requests[i], &answer);
        if (error && error != -ETIMEDOUT) return error;
        printf("Forecast: %s\n", error ? "it came too late" : (char *)answer);
        free(answer);
    }
    return 0;
}

int main(void) {
    static struct request requests[2];
    if (weft_run(ask_twice, requests) < 0) return 1;
    for (int i = 0; i < 2; i++) pthread_join(requests[i].thread, NULL);
    return 0;
}
