/* When one child of a group fails, the others are cancelled and the join reports the failure. */
#include <stdio.h>
#include <string.h>
#include <weft/weft.h>

static int download(void *unused) {
    (void)unused;
    int error = weft_sleep(WEFT_SECONDS(60));
    printf("download: %s\n", strerror(-error));
    return error;
}

static int log_in(void *unused) {
    (void)unused;
    int error = weft_sleep(WEFT_MS(50));
    if (error) return error;
    puts("log in: wrong password");
    return -EACCES;
}

static int load_page(void *unused) {
    WEFT_GROUP(parts, 0); /* no child outlives this block, not even after an early return */
    int error = weft_group_spawn(&parts, download, unused);
    if (!error) error = weft_group_spawn(&parts, download, unused);
    if (!error) error = weft_group_spawn(&parts, log_in, unused);
    return error ? error : weft_group_join(&parts);
}

int main(void) {
    int result = weft_run(load_page, NULL);
    printf("page: %s\n", strerror(-result));
    return result != -EACCES;
}
