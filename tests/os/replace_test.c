#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "scratch.h"
#include "support/run.h"
#include "support/seccomp.h"

TestSuite(replace, .init = enter_scratch, .fini = leave_scratch);

static void check_holds(const char *path, const char *expected) {
    char found[16] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    CHECK_EQ(read(fd, found, sizeof found - 1), strlen(expected));
    CHECK_STR(found, expected);
    close(fd);
    glob_t drafts;
    CHECK_EQ(glob(".weft*", 0, NULL, &drafts), GLOB_NOMATCH);
    globfree(&drafts);
}

static struct stat status_of(const char *path) {
    struct stat status;
    CHECK_OK(lstat(path, &status));
    return status;
}

Test(replace, makes_a_file_or_keeps_its_permissions) {
    umask(022);
    char name[NAME_MAX + 1] = "";
    memset(name, 'n', NAME_MAX);
    CHECK_OK(weft_replace_file(name, "first", 5, 0666));
    CHECK_EQ(status_of(name).st_mode, S_IFREG | 0644);
    CHECK_OK(chmod(name, 0460));
    if (geteuid() == 0) (void)!chown(name, 1, 2);
    struct stat before = status_of(name);
    CHECK_OK(weft_replace_file(name, "", 0, 0666));
    struct stat after = status_of(name);
    CHECK(after.st_mode == before.st_mode && after.st_ino != before.st_ino);
    CHECK(after.st_uid == before.st_uid && after.st_gid == before.st_gid);
    check_holds(name, "");
}

Test(replace, keeps_an_access_list) {
    /* After the version: a tag, permissions and an ID for the owner, user 1, group, mask and rest.
     */
    static const uint16_t list[] = {2, 0,     1,     6,  65535, 65535, 2,     6,  1, 0,     4,
                                    0, 65535, 65535, 16, 6,     65535, 65535, 32, 0, 65535, 65535};
    put_file("data", "old", 3);
    if (setxattr("data", "system.posix_acl_access", list, sizeof list, 0) < 0)
        cr_skip_test("this file system has no access lists");
    CHECK_OK(weft_replace_file("data", "new", 3, 0666));
    char found[sizeof list];
    CHECK_EQ(getxattr("data", "system.posix_acl_access", found, sizeof found), sizeof list);
    CHECK(memcmp(found, list, sizeof list) == 0);
}

Test(replace, follows_links_and_refuses_what_is_no_file) {
    CHECK_OK(mkdir("inner", 0700));
    CHECK_OK(symlink("inner/second", "first"));
    CHECK_OK(symlink("../data", "inner/second"));
    CHECK_OK(weft_replace_file("first", "made", 4, 0600));
    CHECK_OK(weft_replace_file("first", "again", 5, 0600));
    check_holds("data", "again");
    CHECK(S_ISLNK(status_of("first").st_mode) && S_ISLNK(status_of("inner/second").st_mode));

    CHECK_OK(symlink("loop", "loop"));
    CHECK_OK(mkfifo("fifo", 0600));
    CHECK_EQ(weft_replace_file("loop", "", 0, 0600), -ELOOP);
    CHECK_EQ(weft_replace_file("fifo", "", 0, 0600), -EINVAL);
    CHECK_EQ(weft_replace_file("inner", "", 0, 0600), -EISDIR);
    CHECK_EQ(weft_replace_file("missing/data", "", 0, 0600), -ENOENT);
    CHECK_EQ(weft_replace_file("", "", 0, 0600), -ENOENT);
}

TASK_TEST(replace, that_fails_changes_and_leaves_nothing) {
    put_file("data", "old", 3);
    struct rlimit earlier;
    CHECK_OK(getrlimit(RLIMIT_FSIZE, &earlier));
    CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, earlier.rlim_max}));
    int result = weft_replace_file("data", "too long", 8, 0600);
    CHECK_OK(setrlimit(RLIMIT_FSIZE, &earlier));
    CHECK_EQ(result, -EFBIG);
    WEFT_TIMEOUT(0);
    CHECK_EQ(weft_replace_file("data", "late", 4, 0600), -ETIMEDOUT);
    check_holds("data", "old");
}

Test(replace, renames_nothing_that_is_not_on_the_disk) {
    put_file("data", "old", 3);
    refuse(SYS_fsync, EIO);
    CHECK_EQ(weft_replace_file("data", "new", 3, 0600), -EIO);
    check_holds("data", "old");
}

enum { SIZE = 20000 };

static int fill_with(void *letter) {
    char text[SIZE];
    memset(text, *(char *)letter, sizeof text);
    for (int i = 0; i < 3; i++) CHECK_OK(weft_replace_file("data", text, sizeof text, 0600));
    return 0;
}

TASK_TEST(replace, shows_readers_one_whole_version_among_several_writers) {
    char letters[] = "abc";
    fill_with(&letters[0]);
    weft_task *writers[] = {weft_spawn(fill_with, &letters[1]), weft_spawn(fill_with, &letters[2])};
    do {
        char *found;
        CHECK_EQ(weft_read_file(&found, "data", SIZE), SIZE);
        CHECK(memcmp(found, found + 1, SIZE - 1) == 0);
        free(found);
    } while (!weft_task_done(writers[0]) || !weft_task_done(writers[1]));
    CHECK_OK(weft_gather(writers, 2, NULL, 0));
}
