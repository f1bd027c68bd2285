/* Listening sockets that this process was started with, by systemd or by weft_hand_over. Any
 * thread.
 *
 * A predecessor describes them in the variable below, a line each:
 *
 *     DESCRIPTOR INODE ROLE ADDRESS
 *
 * The inode shows that the descriptor is still that socket, so a program further down that inherits
 * the variable alone takes nothing. */
#ifndef WEFT_NET_INHERITED_H
#define WEFT_NET_INHERITED_H

#include <weft/common.h>

#define WEFT__HAND_OVER_VARIABLE "WEFT_LISTENERS"

enum weft__inherited_role {
    WEFT__INHERITED_LISTENER = 'l',
    WEFT__INHERITED_WITH_FILE = 'f', /* a listener whose last holder removes its socket file */
    WEFT__INHERITED_READY = 'r',     /* the socket on which the predecessor waits for one byte */
    WEFT__INHERITED_SYSTEMD = 's'    /* never in the variable */
};

/* Whether a trimmed address has the form "systemd:NAME". */
bool weft__address_is_systemd(const char *address);

/* Takes the next socket that was passed for a trimmed address. Gives its descriptor, -ENOENT or
 * -ENOMEM. */
int weft__inherited_take(const char *address, enum weft__inherited_role *role);

/* Whether a predecessor has yet to hear weft_notify_ready, and so may go on serving. */
bool weft__predecessor_is_waiting(void);

/* Sends `message` to the service manager, if there is one that asked for such. 0 or an error. */
int weft__notify_manager(const char *message);

#endif
