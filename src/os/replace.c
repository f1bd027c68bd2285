/* Replacing a whole file: write a draft beside it, sync that, rename it over the file, and sync the
 * directory. It is one job, so a cancellation cannot leave a draft behind. */
#include <weft/file.h>

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "blocking/blocking.h"
#include "stream/linger.h"

enum { MOST_LINKS = 40 /* as in the kernel */, PERMISSIONS = 07777 };

#define ACCESS_LIST "system.posix_acl_access"

struct replacement {
    const char *path;
    const char *data;
    size_t size;
    mode_t mode;
};

/* The file that a path leads to. */
struct target {
    char path[PATH_MAX];
    bool exists;
    struct stat status;
};

/* The offset of the path's last part. */
static size_t name_offset(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

/* A rename would replace a symbolic link itself, so this follows them, also to a missing file. */
static int find_target(struct target *target, const char *path) {
    if (!*path) return -ENOENT;
    char link[PATH_MAX];
    size_t kept = 0;
    for (int links = 0; links <= MOST_LINKS; links++) {
        if (strlen(path) >= PATH_MAX - kept) return -ENAMETOOLONG;
        memcpy(target->path + kept, path, strlen(path) + 1);
        target->exists = lstat(target->path, &target->status) == 0;
        if (!target->exists) return errno == ENOENT ? 0 : -errno;
        mode_t type = target->status.st_mode;
        if (S_ISREG(type)) return 0;
        if (!S_ISLNK(type)) return S_ISDIR(type) ? -EISDIR : -EINVAL;

        /* The kernel refuses some links, such as another user's in /tmp, and so must this. */
        if (stat(target->path, &(struct stat){0}) < 0 && errno != ENOENT) return -errno;
        ssize_t length = readlink(target->path, link, sizeof link - 1);
        if (length < 0) return -errno;
        link[length] = '\0';
        kept = link[0] == '/' ? 0 : name_offset(target->path);
        path = link;
    }
    return -ELOOP;
}

/* The draft may have inherited a list from its directory that the old file did not have. */
static int copy_access_list(int draft, const char *path) {
    char *list = malloc(XATTR_SIZE_MAX);
    if (!list) return -ENOMEM;
    ssize_t size = getxattr(path, ACCESS_LIST, list, XATTR_SIZE_MAX);
    int result = (int)size;
    if (size >= 0)
        result = fsetxattr(draft, ACCESS_LIST, list, (size_t)size, 0);
    else if (errno == ENODATA)
        result = fremovexattr(draft, ACCESS_LIST);
    int error = result < 0 && errno != ENODATA && errno != EOPNOTSUPP ? -errno : 0;
    free(list);
    return error;
}

/* Only a privileged process can keep the owner. The group must be kept, since its permissions would
 * otherwise go to other people. */
static int copy_permissions(int draft, const struct target *target) {
    const struct stat *old = &target->status;
    struct stat new;
    if (fstat(draft, &new) < 0) return -errno;
    if (new.st_gid != old->st_gid && fchown(draft, (uid_t)-1, old->st_gid) < 0) return -errno;
    mode_t mode = old->st_mode & PERMISSIONS;
    if (new.st_uid != old->st_uid && fchown(draft, old->st_uid, (gid_t)-1) < 0)
        mode &= ~(mode_t)S_ISUID;
    int error = copy_access_list(draft, target->path);
    if (error) return error;
    return fchmod(draft, mode) < 0 ? -errno : 0;
}

static int write_all(int fd, const char *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, data + done, size - done);
        if (count == 0) return -EIO;
        if (count < 0 && errno != EINTR) return -errno;
        if (count > 0) done += (size_t)count;
    }
    return 0;
}

/* Closes the draft, whatever it returns. */
static int fill_draft(int draft, const struct replacement *job, const struct target *target) {
    int error = write_all(draft, job->data, job->size);
    if (!error && target->exists) error = copy_permissions(draft, target);
    if (!error && fsync(draft) < 0) error = -errno;
    if (close(draft) < 0 && errno != EINTR && !error) error = -errno;
    return error;
}

static int replace_in(int directory, const struct replacement *job, const struct target *target) {
    char name[32];
    /* Nobody else may open the draft before it has the old file's permissions. */
    mode_t mode = target->exists ? S_IRUSR | S_IWUSR : job->mode;
    int made;
    do {
        (void)snprintf(name, sizeof name, ".weft-%" PRIx64, (uint64_t)weft__clock());
        made = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (made < 0) made = -errno;
    } while (made == -EEXIST || weft__linger_give_way(made));
    if (made < 0) return made;

    int draft = weft__fd_new(made);
    int error = draft < 0 ? draft : fill_draft(draft, job, target);
    if (!error &&
        renameat(directory, name, directory, target->path + name_offset(target->path)) < 0)
        error = -errno;
    if (error) {
        unlinkat(directory, name, 0);
        return error;
    }
    /* EINVAL is from a file system that has no such thing as syncing a directory. */
    return fsync(directory) < 0 && errno != EINVAL ? -errno : 0;
}

static int replace(void *arg) {
    const struct replacement *job = arg;
    struct target target;
    int error = find_target(&target, job->path);
    if (error) return error;
    char parent[PATH_MAX + 1];
    (void)snprintf(parent, sizeof parent, "%.*s.", (int)name_offset(target.path), target.path);
    int directory = WEFT__FD_MAKE(open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (directory < 0) return directory;
    error = replace_in(directory, job, &target);
    close(directory);
    return error;
}

int weft_replace_file(const char *path, const void *data, size_t size, mode_t mode) {
    struct replacement job = {path, data, size, mode};
    return weft__blocking(WEFT__LANE_FILES, __func__, replace, &job);
}
