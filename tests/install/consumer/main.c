/* A first program, valid as C and as C++. */
#include <errno.h>
#ifndef WEFT_ERRNO_H
#error "code that includes only <errno.h> does not get the errno that is safe across waits"
#endif

#include <stdio.h>
#include <weft/weft.h>
#ifdef WITH_TLS
#include <weft/tls.h>
#endif
#ifdef WITH_INTERCEPT
#include <unistd.h>
#include <weft/intercept.h>

/* Only an intercepted sleep heeds the deadline. */
static int oversleep(void *unused) {
    (void)unused;
    WEFT_TIMEOUT(1000);
    return usleep(900000) == 0 ? 0 : -errno;
}
#endif

static int twice(void *arg) {
    errno = EDOM;
    int slept = weft_sleep(1000);
    return slept == 0 && errno == EDOM ? *(int *)arg * 2 : -1;
}

static int start(void *arg) {
#ifdef WITH_TLS
    weft_tls *client;
    int made = weft_tls_new_client(&client, NULL, NULL);
    if (made < 0) return made;
    weft_tls_free(client);
#endif
#ifdef WITH_INTERCEPT
    if (weft_intercept(oversleep, NULL) != -ETIMEDOUT) return -EINVAL;
#endif
    weft_task *task = weft_spawn(twice, arg);
    return task ? weft_join(task) : -ENOMEM;
}

int main(void) {
    int half = 21;
    int result = weft_run(start, &half);
    if (result == 42 && weft_version() == WEFT_VERSION) return 0;
    fprintf(stderr, "got %d from weft %s\n", result, weft_version_string());
    return 1;
}
