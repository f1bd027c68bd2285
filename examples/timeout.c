/* A timeout covers every wait in its block, however deep the calls go. */
#include <stdio.h>
#include <string.h>
#include <weft/weft.h>

static int wait_endlessly(void) {
    weft_event never = {0};
    return weft_event_wait(&never);
}

static int give_up_in_time(void *unused) {
    (void)unused;
    {
        WEFT_TIMEOUT(WEFT_MS(100));
        printf("Inside the block: %s\n", strerror(-wait_endlessly()));
        printf("Still inside: %s\n", strerror(-weft_sleep(WEFT_MS(1))));
    }
    printf("After it: %s\n", strerror(-weft_sleep(WEFT_MS(1))));
    return 0;
}

int main(void) {
    return weft_run(give_up_in_time, NULL) < 0;
}
