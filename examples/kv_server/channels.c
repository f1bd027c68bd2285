#include "channels.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct channel {
    struct text name; /* first, so that a name can stand for its channel in a search */
    weft_broadcast *broadcast;
    char name_bytes[];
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

static void remove_if_unused(struct channels *channels, struct channel *channel) {
    if (channel->broadcast && weft_broadcast_subscribers(channel->broadcast) > 0) return;
    tdelete(channel, &channels->tree, compare_names);
    weft_broadcast_free(channel->broadcast);
    free(channel);
}

static struct channel *add_channel(struct channels *channels, struct text name) {
    struct channel *channel = malloc(sizeof *channel + name.size);
    if (!channel) return NULL;
    channel->name = (struct text){memcpy(channel->name_bytes, name.data, name.size), name.size};
    channel->broadcast = weft_broadcast_new(MOST_BACKLOG_BYTES);
    if (channel->broadcast && tsearch(channel, &channels->tree, compare_names)) return channel;
    remove_if_unused(channels, channel);
    return NULL;
}

static int send_to(struct channel *channel, const struct buffer *message) {
    if (!channel) return 0;
    int error = weft_broadcast_send(channel->broadcast, message->data, message->size);
    return error ? error : (int)weft_broadcast_subscribers(channel->broadcast);
}

int channels_publish(struct channels *channels, struct text name, struct text payload) {
    char lent[1024];
    struct buffer message = {.data = lent, .capacity = sizeof lent};
    buffer_reserve(&message, name.size + payload.size + MOST_FRAMING_BYTES);
    reply_raw(&message, TEXT("*3\r\n$7\r\nmessage\r\n"));
    reply_string(&message, name);
    reply_string(&message, payload);
    int result = message.has_failed ? -ENOMEM : weft_mutex_lock(&channels->mutex);
    if (result == 0) {
        result = send_to(find_channel(channels, name), &message);
        weft_mutex_unlock(&channels->mutex);
    }
    buffer_free(&message);
    return result;
}

static struct subscription *find_subscription(struct subscriptions *own, struct text name) {
    for (size_t i = 0; i < own->count; i++)
        if (compare_names(&own->at[i].channel->name, &name) == 0) return &own->at[i];
    return NULL;
}

static int add_subscription(struct channels *channels, struct subscriptions *own,
                            struct text name) {
    if (own->count == MOST_SUBSCRIPTIONS || name.size > MOST_CHANNEL_NAME_BYTES) return -E2BIG;
    struct subscription *grown = reallocarray(own->at, own->count + 1, sizeof *grown);
    if (!grown) return -ENOMEM;
    own->at = grown;
    struct channel *channel = find_channel(channels, name);
    if (!channel) channel = add_channel(channels, name);
    if (!channel) return -ENOMEM;
    weft_subscriber *messages = weft_subscribe(channel->broadcast);
    if (messages) own->at[own->count++] = (struct subscription){channel, messages};
    remove_if_unused(channels, channel);
    return messages ? 0 : -ENOMEM;
}

static void remove_subscription(struct channels *channels, struct subscriptions *own,
                                struct subscription *subscription) {
    weft_subscriber_free(subscription->messages);
    remove_if_unused(channels, subscription->channel);
    *subscription = own->at[--own->count];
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

int channels_subscribe(struct channels *channels, struct subscriptions *own, struct text name,
                       struct buffer *reply) {
    int error = weft_mutex_lock(&channels->mutex);
    if (error) return error;
    if (!find_subscription(own, name)) error = add_subscription(channels, own, name);
    weft_mutex_unlock(&channels->mutex);
    if (!error) confirm(reply, TEXT("subscribe"), &name, own->count);
    return error;
}

/* Each message whose publisher counted this client goes out before the confirmation. */
static int catch_up(weft_subscriber *messages, struct buffer *reply) {
    const void *message;
    ssize_t size;
    while ((size = weft_subscriber_try_borrow(messages, &message)) >= 0)
        reply_raw(reply, (struct text){message, (size_t)size});
    return size == -EAGAIN ? 0 : -EOVERFLOW;
}

int channels_unsubscribe(struct channels *channels, struct subscriptions *own, struct text name,
                         struct buffer *reply) {
    int error = weft_mutex_lock(&channels->mutex);
    if (error) return error;
    struct subscription *subscription = find_subscription(own, name);
    if (subscription) error = catch_up(subscription->messages, reply);
    /* First, since `name` may be the channel's own. */
    confirm(reply, TEXT("unsubscribe"), &name, own->count - (subscription != NULL));
    if (subscription) remove_subscription(channels, own, subscription);
    weft_mutex_unlock(&channels->mutex);
    return reply->has_failed ? -EOVERFLOW : error;
}

int channels_unsubscribe_all(struct channels *channels, struct subscriptions *own,
                             struct buffer *reply) {
    if (own->count == 0) confirm(reply, TEXT("unsubscribe"), NULL, 0);
    int error = 0;
    while (!error && own->count > 0)
        error = channels_unsubscribe(channels, own, own->at[0].channel->name, reply);
    return error;
}

void channels_leave(struct channels *channels, struct subscriptions *own) {
    if (!own->at) return;
    WEFT_SHIELD(); /* a cancelled task must leave too */
    if (weft_mutex_lock(&channels->mutex) < 0) abort();
    while (own->count > 0) remove_subscription(channels, own, &own->at[0]);
    weft_mutex_unlock(&channels->mutex);
    free(own->at);
}
