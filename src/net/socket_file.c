#include "net/socket_file.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "net/inherited.h"
#include "net/socket.h"

bool weft__address_has_file(const weft_address *address) {
    return address->any.sa_family == AF_UNIX && address->local.sun_path[0];
}

bool weft__socket_file_remove_stale(const weft_address *address) {
    struct stat status;
    if (lstat(address->local.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode)) return false;
    /* A socket of the wrong type tells stale from live, and a live server sees nothing of it. */
    int probe = weft__socket_open(AF_UNIX, SOCK_DGRAM);
    if (probe < 0) return false;
    bool refused = connect(probe, &address->any, address->size) != 0 && errno == ECONNREFUSED;
    close(probe);
    return refused && unlink(address->local.sun_path) == 0;
}

void weft__socket_file_note(struct weft__socket_file *file, const weft_address *address) {
    struct stat status;
    if (lstat(address->local.sun_path, &status) != 0) return;
    file->path = realpath(address->local.sun_path, NULL);
    file->device = status.st_dev;
    file->inode = status.st_ino;
}

void weft__socket_file_remove(const struct weft__socket_file *file) {
    if (!file->path || weft__load(&file->is_left, seq_cst)) return;
    if (file->is_inherited && weft__predecessor_is_waiting()) return;
    struct stat status;
    if (lstat(file->path, &status) != 0) return;
    if (status.st_dev == file->device && status.st_ino == file->inode) unlink(file->path);
}
