#include "scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/check.h"
#include "support/rng.h"

static char scratch[] = P_tmpdir "/weft-os-XXXXXX";
static struct rlimit descriptor_limit;

void enter_scratch(void) {
    CHECK(mkdtemp(scratch));
    CHECK_OK(chdir(scratch));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void leave_scratch(void) {
    CHECK_OK(chdir("/"));
    CHECK_OK(nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
}

void put_file(const char *path, const void *data, size_t size) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    CHECK_EQ(write(fd, data, size), size);
    CHECK_OK(close(fd));
}

char *random_bytes(size_t size, uint64_t seed) {
    uint64_t *words = malloc(size + sizeof *words);
    CHECK(words);
    struct rng rng = {seed};
    for (size_t i = 0; i <= size / sizeof *words; i++) words[i] = rng_next(&rng);
    return (char *)words;
}

int count_handles(void) {
    glob_t found;
    CHECK_OK(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found));
    int count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char target[64] = "";
        count += readlink(found.gl_pathv[i], target, sizeof target - 1) > 0 &&
                 (strstr(target, scratch) || strstr(target, "pipe:") || strstr(target, "pidfd") ||
                  strstr(target, "/dev/null"));
    }
    globfree(&found);
    return count;
}

void leave_descriptors(int count) {
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &descriptor_limit));
    int end = 0;
    for (; count > 0; end++) count -= fcntl(end, F_GETFD) < 0;
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)end, descriptor_limit.rlim_max}));
}

void restore_descriptors(void) {
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &descriptor_limit));
}

int give_result(void *unused, int result) {
    (void)unused;
    return result;
}
