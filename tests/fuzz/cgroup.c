/* The input is five files, parted by "|". They are parsed a line at a time, and then read as a
 * small tree of their own. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cores.h"
#include "fuzz/fuzz.h"

enum { DIRECTORIES = 4, FILES = 5 };

static const char *const directories[DIRECTORIES] = {"proc", "proc/self", "cg", "cg/a"};
static const char *const files[FILES] = {"proc/self/cgroup", "proc/self/mountinfo", "cg/a/cpu.max",
                                         "cg/cpu.cfs_quota_us", "cg/cpu.cfs_period_us"};
static char root[] = P_tmpdir "/weft-fuzz-XXXXXX";
static int root_fd = -1;

static void remove_tree(void) {
    for (int i = 0; i < FILES; i++) unlinkat(root_fd, files[i], 0);
    for (int i = DIRECTORIES; i-- > 0;) unlinkat(root_fd, directories[i], AT_REMOVEDIR);
    rmdir(root);
}

static void make_tree(void) {
    CHECK(mkdtemp(root));
    root_fd = open(root, O_PATH);
    for (int i = 0; i < DIRECTORIES; i++) CHECK_OK(mkdirat(root_fd, directories[i], 0700));
    atexit(remove_tree);
}

static void check_parser(struct weft__cgroup (*parse)(char *), const char *text) {
    size_t size = strlen(text);
    char *line = copy_of(text, size + 1);
    struct weft__cgroup found = parse(line);
    CHECK(found.version >= 0 && found.version <= 2);
    if (found.version) CHECK_LE(strlen(found.path), size);
    if (found.version && found.mount_point) CHECK_LE(strlen(found.mount_point), size);
    free(line);
}

static void check_quota(const char *text) {
    char *rest;
    __int128 quota = strtoll(text, &rest, 10);
    __int128 period = strtoll(rest, NULL, 10);
    unsigned cores = weft__parse_quota(text);
    if (cores != WEFT__NO_QUOTA) CHECK(cores * period >= quota && (cores - 1) * period < quota);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (root_fd < 0) make_tree();
    char *text = text_of(data, size);
    char *rest = text;
    for (int i = 0; i < FILES; i++) {
        const char *part = rest ? strsep(&rest, "|") : "";
        check_parser(weft__parse_cgroup, part);
        check_parser(weft__parse_cgroup_mount, part);
        check_quota(part);
        /* Some file systems write a file out when it is emptied and then closed. */
        unlinkat(root_fd, files[i], 0);
        int fd = openat(root_fd, files[i], O_WRONLY | O_CREAT, 0600);
        CHECK_EQ(write(fd, part, strlen(part)), strlen(part));
        close(fd);
    }
    CHECK_GE(weft__cgroup_cores(root), 1);
    free(text);
    return 0;
}
