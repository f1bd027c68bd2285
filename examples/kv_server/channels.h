/* Publishing and subscribing. Each channel is a broadcast, so a message is stored once and its
 * publisher never waits. Messages keep their order within a channel, and not between channels. */
#ifndef KV_CHANNELS_H
#define KV_CHANNELS_H

#include <weft/weft.h>

#include "buffer.h"

enum {
    MOST_FRAMING_BYTES = 48,
    MOST_BACKLOG_BYTES = RESP_MOST_BYTES + MOST_FRAMING_BYTES, /* of a channel */
    MOST_SUBSCRIPTIONS = 1024,
    MOST_CHANNEL_NAME_BYTES = 1024,
};

/* All zero has no channel. */
struct channels {
    weft_mutex mutex;
    void *tree; /* for tsearch() */
};

struct subscription {
    struct channel *channel;
    weft_subscriber *messages; /* each as it is to be sent */
};

/* One client's. All zero has none. */
struct subscriptions {
    struct subscription *at;
    size_t count;
};

/* Each of these four can also fail as weft_mutex_lock() does. */

/* Returns how many subscribers will get the message, or -ENOMEM. */
int channels_publish(struct channels *channels, struct text name, struct text payload);
/* Each adds its confirmation to `reply`. Returns 0; -E2BIG past a limit above; -ENOMEM; or
 * -EOVERFLOW if the client has missed messages. */
int channels_subscribe(struct channels *channels, struct subscriptions *own, struct text name,
                       struct buffer *reply);
int channels_unsubscribe(struct channels *channels, struct subscriptions *own, struct text name,
                         struct buffer *reply);
int channels_unsubscribe_all(struct channels *channels, struct subscriptions *own,
                             struct buffer *reply);

/* Ends all subscriptions, without a reply. */
void channels_leave(struct channels *channels, struct subscriptions *own);

#endif
