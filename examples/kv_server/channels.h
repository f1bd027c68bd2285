/* Publishing and subscribing. A publisher never waits for a subscriber: one that falls too far
 * behind is disconnected. */
#ifndef KV_CHANNELS_H
#define KV_CHANNELS_H

#include <sys/queue.h>
#include <weft/weft.h>

#include "buffer.h"

enum {
    MOST_BACKLOG_BYTES = 8 * 1024 * 1024, /* a message that finds this much unsent evicts */
    MOST_SUBSCRIPTIONS = 1024,
    MOST_CHANNEL_NAME_BYTES = 1024,
};

/* All zero has no channel. */
struct channels {
    weft_mutex mutex;
    void *tree; /* for tsearch() */
};

struct message;

/* All zero but `stream` has no subscription. Only the client's own task may pass it to a call. */
struct subscriber {
    weft_stream *stream;
    weft_queue *inbox; /* of `struct message *`, from its first subscription on */
    _Atomic size_t backlog;
    size_t count;
    LIST_HEAD(, subscription) subscriptions;
};

/* Each of these four can also fail as weft_mutex_lock() does. */

/* Returns how many subscribers will get the message, or -ENOMEM. */
int channels_publish(struct channels *channels, struct text name, struct text payload);
/* Each adds its confirmation to `reply`. Returns 0, -E2BIG past a limit above, or -ENOMEM. */
int channels_subscribe(struct channels *channels, struct subscriber *subscriber, struct text name,
                       struct buffer *reply);
int channels_unsubscribe(struct channels *channels, struct subscriber *subscriber, struct text name,
                         struct buffer *reply);
int channels_unsubscribe_all(struct channels *channels, struct subscriber *subscriber,
                             struct buffer *reply);

/* Ends all subscriptions, without a reply, and frees the inbox. */
void channels_leave(struct channels *channels, struct subscriber *subscriber);

/* Adds a message that was taken from the inbox to `reply`, and gives it up. */
void subscriber_deliver(struct subscriber *subscriber, struct message *message,
                        struct buffer *reply);

#endif
