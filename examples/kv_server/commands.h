/* What each command does. */
#ifndef KV_COMMANDS_H
#define KV_COMMANDS_H

#include "channels.h"
#include "store.h"

/* What a client's commands work on. */
struct session {
    struct store *store;
    struct channels *channels;
    struct subscriptions subscriptions;
    bool is_over; /* no further command counts */
};

/* Runs a request that is not empty, and adds its reply, which may be an error. Returns 0, or why
 * the task was cut short. */
int run_command(struct session *session, const struct request *request, struct buffer *reply);

#endif
