/* The file of a Unix listener. Any thread. */
#ifndef WEFT_NET_SOCKET_FILE_H
#define WEFT_NET_SOCKET_FILE_H

#include <weft/address.h>

#include "base/atomic.h"

/* All zero is no file. */
struct weft__socket_file {
    char *path; /* absolute, since the working directory may change; to be freed */
    dev_t device;
    ino_t inode;
    bool is_inherited;    /* it is the predecessor's until this process is ready */
    _Atomic bool is_left; /* to a successor */
};

bool weft__address_has_file(const weft_address *address);

/* Removes a socket file that nobody listens on, as a killed server leaves. True if it did. */
bool weft__socket_file_remove_stale(const weft_address *address);

/* Notes which file is at the address now. */
void weft__socket_file_note(struct weft__socket_file *file, const weft_address *address);

/* Removes the file, unless it is another process's or another has taken its place. */
void weft__socket_file_remove(const struct weft__socket_file *file);

#endif
