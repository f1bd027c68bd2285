/* A call that blocks its thread moves to the pool, and leaves the only worker to other tasks. */
#include <stdio.h>
#include <unistd.h>
#include <weft/weft.h>

static int pipe_ends[2];

/* Stands for any library that knows nothing of weft. */
static int read_blocking(void *letter) {
    return read(pipe_ends[0], letter, 1) == 1 ? 0 : -EIO;
}

static int tick_then_write(void *unused) {
    (void)unused;
    weft_interval interval;
    weft_interval_init(&interval, WEFT_MS(30));
    for (int i = 1; i <= 3 && weft_interval_wait(&interval) > 0; i++) printf("tick %d\n", i);
    return write(pipe_ends[1], "x", 1) == 1 ? 0 : -EIO;
}

static int read_meanwhile(void *unused) {
    weft_task *ticker = weft_spawn(tick_then_write, unused);
    if (!ticker) return -ENOMEM;
    char letter;
    /* Called directly, it would hold the worker, and the ticker would never write. */
    int error = weft_blocking(read_blocking, &letter);
    if (!error) printf("the blocking read got '%c'\n", letter);
    int ticker_error = weft_join(ticker);
    return error ? error : ticker_error;
}

int main(void) {
    if (pipe(pipe_ends) != 0) return 1;
    return weft_run_with(&(weft_config){.workers = 1}, read_meanwhile, NULL) < 0;
}
