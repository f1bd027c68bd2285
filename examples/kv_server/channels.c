#include "channels.h"

#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* As it is sent. All its subscribers share one copy. */
struct message {
    _Atomic size_t holders;
    struct buffer bytes;
};

struct channel {
    struct text name; /* first, so that a name can stand for its channel in a search */
    LIST_HEAD(, subscription) subscriptions;
    char name_bytes[];
};

struct subscription {
    struct channel *channel;
    struct subscriber *subscriber;
    LIST_ENTRY(subscription) of_channel, of_subscriber;
};

static int compare_names(const void *left, const void *right) {
    const struct text *a = left, *b = right;
    if (a->size != b->size) return a->size < b->size ? -1 : 1;
    return memcmp(a->data, b->data, a->size);
}

static struct channel *find_channel(struct channels *channels, struct text name) {
    struct channel **found = tfind(&name, &channels->tree, compare_names);
    return found ? *found : NULL;
}

static void release(struct message *message) {
    if (atomic_fetch_sub(&message->holders, 1) > 1) return;
    buffer_free(&message->bytes);
    free(message);
}

static size_t cost_of(const struct message *message) {
    return sizeof *message + message->bytes.capacity;
}

static bool post(struct subscriber *subscriber, struct message *message) {
    message->holders++;
    bool keeps_up = subscriber->backlog < MOST_BACKLOG_BYTES;
    if (keeps_up) subscriber->backlog += cost_of(message);
    if (keeps_up && weft_queue_try_put(subscriber->inbox, &message) == 0) return true;
    message->holders--;
    /* Its task wakes with an error, wherever it waits, and leaves. */
    weft_abort(subscriber->stream);
    return false;
}

static int post_to_all(struct channels *channels, struct text name, struct message *message) {
    int error = weft_mutex_lock(&channels->mutex);
    if (error) return error;
    int count = 0;
    struct channel *channel = find_channel(channels, name);
    if (channel) {
        struct subscription *each;
        LIST_FOREACH(each, &channel->subscriptions, of_channel) {
            count += post(each->subscriber, message);
        }
    }
    weft_mutex_unlock(&channels->mutex);
    return count;
}

int channels_publish(struct channels *channels, struct text name, struct text payload) {
    enum { MOST_FRAMING = 48 };
    struct message *message = calloc(1, sizeof *message);
    if (!message) return -ENOMEM;
    message->holders = 1;
    buffer_reserve(&message->bytes, name.size + payload.size + MOST_FRAMING);
    reply_raw(&message->bytes, TEXT("*3\r\n$7\r\nmessage\r\n"));
    reply_string(&message->bytes, name);
    reply_string(&message->bytes, payload);
    int count = message->bytes.has_failed ? -ENOMEM : post_to_all(channels, name, message);
    release(message);
    return count;
}

void subscriber_deliver(struct subscriber *subscriber, struct message *message,
                        struct buffer *reply) {
    reply_raw(reply, (struct text){message->bytes.data, message->bytes.size});
    subscriber->backlog -= cost_of(message);
    release(message);
}

static struct subscription *find_subscription(struct subscriber *subscriber, struct text name) {
    struct subscription *each;
    LIST_FOREACH(each, &subscriber->subscriptions, of_subscriber) {
        if (compare_names(&each->channel->name, &name) == 0) break;
    }
    return each;
}

static struct channel *add_channel(struct channels *channels, struct text name) {
    struct channel *channel = calloc(1, sizeof *channel + name.size);
    if (!channel) return NULL;
    channel->name = (struct text){memcpy(channel->name_bytes, name.data, name.size), name.size};
    if (tsearch(channel, &channels->tree, compare_names)) return channel;
    free(channel);
    return NULL;
}

static int add_subscription(struct channels *channels, struct subscriber *subscriber,
                            struct text name) {
    if (subscriber->count == MOST_SUBSCRIPTIONS || name.size > MOST_CHANNEL_NAME_BYTES)
        return -E2BIG;
    if (!subscriber->inbox)
        subscriber->inbox = weft_queue_new(sizeof(struct message *), WEFT_UNBOUNDED);
    struct subscription *subscription = subscriber->inbox ? malloc(sizeof *subscription) : NULL;
    if (!subscription) return -ENOMEM;
    struct channel *channel = find_channel(channels, name);
    if (!channel) channel = add_channel(channels, name);
    if (!channel) {
        free(subscription);
        return -ENOMEM;
    }
    *subscription = (struct subscription){.channel = channel, .subscriber = subscriber};
    LIST_INSERT_HEAD(&channel->subscriptions, subscription, of_channel);
    LIST_INSERT_HEAD(&subscriber->subscriptions, subscription, of_subscriber);
    subscriber->count++;
    return 0;
}

static void remove_subscription(struct channels *channels, struct subscription *subscription) {
    struct channel *channel = subscription->channel;
    LIST_REMOVE(subscription, of_channel);
    LIST_REMOVE(subscription, of_subscriber);
    subscription->subscriber->count--;
    free(subscription);
    if (!LIST_EMPTY(&channel->subscriptions)) return;
    tdelete(channel, &channels->tree, compare_names);
    free(channel);
}

static void confirm(struct buffer *reply, struct text change, const struct text *name,
                    size_t count) {
    reply_raw(reply, TEXT("*3\r\n"));
    reply_string(reply, change);
    if (name)
        reply_string(reply, *name);
    else
        reply_raw(reply, REPLY_NULL);
    reply_integer(reply, (int64_t)count);
}

/* Locks for a change. What was published before the change goes out before its confirmation. */
static int lock_and_catch_up(struct channels *channels, struct subscriber *subscriber,
                             struct buffer *reply) {
    int error = weft_mutex_lock(&channels->mutex);
    struct message *message;
    while (!error && subscriber->inbox && weft_queue_try_get(subscriber->inbox, &message) == 0)
        subscriber_deliver(subscriber, message, reply);
    return error;
}

int channels_subscribe(struct channels *channels, struct subscriber *subscriber, struct text name,
                       struct buffer *reply) {
    int error = lock_and_catch_up(channels, subscriber, reply);
    if (error) return error;
    if (!find_subscription(subscriber, name)) error = add_subscription(channels, subscriber, name);
    weft_mutex_unlock(&channels->mutex);
    if (!error) confirm(reply, TEXT("subscribe"), &name, subscriber->count);
    return error;
}

int channels_unsubscribe(struct channels *channels, struct subscriber *subscriber, struct text name,
                         struct buffer *reply) {
    int error = lock_and_catch_up(channels, subscriber, reply);
    if (error) return error;
    struct subscription *subscription = find_subscription(subscriber, name);
    /* First, since `name` may be the channel's own. */
    confirm(reply, TEXT("unsubscribe"), &name, subscriber->count - (subscription != NULL));
    if (subscription) remove_subscription(channels, subscription);
    return weft_mutex_unlock(&channels->mutex);
}

int channels_unsubscribe_all(struct channels *channels, struct subscriber *subscriber,
                             struct buffer *reply) {
    if (subscriber->count == 0) confirm(reply, TEXT("unsubscribe"), NULL, 0);
    int error = 0;
    while (!error && subscriber->count > 0) {
        struct text name = LIST_FIRST(&subscriber->subscriptions)->channel->name;
        error = channels_unsubscribe(channels, subscriber, name, reply);
    }
    return error;
}

void channels_leave(struct channels *channels, struct subscriber *subscriber) {
    if (!subscriber->inbox) return;
    WEFT_SHIELD(); /* a cancelled task must leave too */
    if (weft_mutex_lock(&channels->mutex) < 0) abort();
    for (struct subscription *each = LIST_FIRST(&subscriber->subscriptions), *next; each;
         each = next) {
        next = LIST_NEXT(each, of_subscriber);
        remove_subscription(channels, each);
    }
    weft_mutex_unlock(&channels->mutex);
    for (struct message *message; weft_queue_try_get(subscriber->inbox, &message) == 0;)
        release(message);
    weft_queue_free(subscriber->inbox);
}
