/* Messages form a list, from the oldest to the newest, and are numbered. Each counts the
 * subscribers that will read it next, so the oldest can go as soon as its count is zero. One that
 * must go to make room passes its count to the one after it; its subscribers learn that from the
 * numbers.
 *
 * One spin lock guards all of it. Only short messages are copied under that lock. For a longer one
 * the subscriber takes a reference, which keeps the bytes after the message has left the list. */
#include <weft/broadcast.h>

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "sync/store.h"
#include "wait/wait.h"

/* Copying this much costs about as much as the two atomic steps of a reference. */
enum { LONGEST_LOCKED_COPY = 256 };

struct message {
    struct message *newer;
    size_t size;
    size_t next_readers;
    _Atomic size_t references; /* the list's, and each borrower's */
    _Alignas(max_align_t) char bytes[];
};

struct weft_broadcast {
    weft__spin lock;
    bool closed, freed;
    struct message *oldest, *newest; /* `newest` is stale while `oldest` is NULL */
    uint64_t first, end;             /* the numbers of the oldest message, and of the next sent */
    size_t up_to_date;               /* subscribers that will read number `end` next */
    struct weft__link *waiters;
    size_t subscribers;
    size_t used, capacity;
};

struct weft_subscriber {
    weft_broadcast *broadcast;
    uint64_t next;            /* the number that it reads next */
    struct message *previous; /* number `next` - 1, valid only while that is in the list */
    struct message *borrowed;
};

static size_t charge_for(size_t size) {
    return WEFT__MAX(size, 1);
}

static void release(struct message *message) {
    /* Acquire: pairs with the other holders' subtractions. Only a message in the list gains
     * references, so a count of 1 cannot rise. */
    if (weft__load(&message->references, acquire) == 1 ||
        weft__fetch_sub(&message->references, 1) == 1)
        free(message);
}

/* From here to unlock_and_leave, the lock is held. */

/* The count of those who read `message` next; NULL stands for the one not yet sent. */
static size_t *next_readers_of(weft_broadcast *broadcast, struct message *message) {
    return message ? &message->next_readers : &broadcast->up_to_date;
}

static struct message *next_message(const weft_subscriber *subscriber) {
    const weft_broadcast *broadcast = subscriber->broadcast;
    return subscriber->next > broadcast->first ? subscriber->previous->newer : broadcast->oldest;
}

static bool is_ready(const weft_subscriber *subscriber) {
    return subscriber->next != subscriber->broadcast->end || subscriber->broadcast->closed;
}

/* Drops the oldest messages while nobody needs them or they are over the capacity, and unlocks. */
static void unlock_and_trim(weft_broadcast *broadcast) {
    struct message *dropped = broadcast->oldest;
    struct message *kept = dropped;
    while (kept && (!kept->next_readers || broadcast->used > broadcast->capacity)) {
        *next_readers_of(broadcast, kept->newer) += kept->next_readers;
        broadcast->used -= charge_for(kept->size);
        broadcast->first++;
        kept = kept->newer;
    }
    broadcast->oldest = kept;
    weft__spin_unlock_as(&broadcast->lock, 0);
    while (dropped != kept) {
        struct message *newer = dropped->newer;
        release(dropped);
        dropped = newer;
    }
}

/* The same for a user that may have been the last. */
static void unlock_and_leave(weft_broadcast *broadcast) {
    bool is_unused = broadcast->freed && !broadcast->subscribers;
    unlock_and_trim(broadcast);
    if (!is_unused) return;
    assert(!broadcast->oldest);
    free(broadcast);
}

weft_broadcast *weft_broadcast_new(size_t capacity) {
    if (!capacity) weft__misuse(__func__, "a capacity of 0 bytes holds no message");
    weft_broadcast *broadcast = calloc(1, sizeof *broadcast);
    if (broadcast) broadcast->capacity = WEFT__MIN(capacity, SIZE_MAX / 4); /* no sum overflows */
    return broadcast;
}

int weft_broadcast_send(weft_broadcast *broadcast, const void *message, size_t size) {
    if (size > broadcast->capacity) return -EMSGSIZE;
    struct message *stored = malloc(sizeof *stored + size);
    if (!stored) return -ENOMEM;
    *stored = (struct message){.size = size, .references = 1};
    weft__copy_item(stored->bytes, message, size);

    weft__spin_lock(&broadcast->lock);
    if (broadcast->closed) {
        weft__spin_unlock_as(&broadcast->lock, 0);
        free(stored);
        return -EPIPE;
    }
    if (broadcast->oldest)
        broadcast->newest->newer = stored;
    else
        broadcast->oldest = stored;
    broadcast->newest = stored;
    broadcast->end++;
    broadcast->used += charge_for(size);
    stored->next_readers = broadcast->up_to_date;
    broadcast->up_to_date = 0;
    struct weft__tasks woken = {0};
    weft__waiters_finish_all(&broadcast->waiters, 0, &woken);
    unlock_and_trim(broadcast);
    weft__wake_all(&woken);
    return 0;
}

size_t weft_broadcast_subscribers(weft_broadcast *broadcast) {
    weft__spin_lock(&broadcast->lock);
    size_t count = broadcast->subscribers;
    weft__spin_unlock_as(&broadcast->lock, 0);
    return count;
}

static void close_broadcast(weft_broadcast *broadcast, bool freeing) {
    struct weft__tasks woken = {0};
    weft__spin_lock(&broadcast->lock);
    broadcast->closed = true;
    broadcast->freed |= freeing;
    weft__waiters_finish_all(&broadcast->waiters, 0, &woken);
    unlock_and_leave(broadcast);
    weft__wake_all(&woken);
}

void weft_broadcast_close(weft_broadcast *broadcast) {
    close_broadcast(broadcast, false);
}

void weft_broadcast_free(weft_broadcast *broadcast) {
    if (broadcast) close_broadcast(broadcast, true);
}

weft_subscriber *weft_subscribe(weft_broadcast *broadcast) {
    weft_subscriber *subscriber = malloc(sizeof *subscriber);
    if (!subscriber) return NULL;
    weft__spin_lock(&broadcast->lock);
    *subscriber = (weft_subscriber){broadcast, broadcast->end, broadcast->newest, NULL};
    broadcast->subscribers++;
    broadcast->up_to_date++;
    weft__spin_unlock_as(&broadcast->lock, 0);
    return subscriber;
}

static void end_borrow(weft_subscriber *subscriber) {
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not follow the count of references. */
    if (subscriber->borrowed) release(subscriber->borrowed);
    subscriber->borrowed = NULL;
}

void weft_subscriber_free(weft_subscriber *subscriber) {
    if (!subscriber) return;
    weft_broadcast *broadcast = subscriber->broadcast;
    end_borrow(subscriber);
    weft__spin_lock(&broadcast->lock);
    --*next_readers_of(broadcast, next_message(subscriber));
    broadcast->subscribers--;
    unlock_and_leave(broadcast);
    free(subscriber);
}

/* With the lock held: moves past the next message, which goes to `*taken`, and returns its size. */
static ssize_t advance(weft_subscriber *subscriber, size_t largest, struct message **taken) {
    weft_broadcast *broadcast = subscriber->broadcast;
    if (subscriber->next < broadcast->first) {
        subscriber->next = broadcast->first;
        return -EOVERFLOW;
    }
    struct message *message = next_message(subscriber);
    if (!message) return broadcast->closed ? -EPIPE : -EAGAIN;
    if (message->size > largest) return -EMSGSIZE;
    message->next_readers--;
    ++*next_readers_of(broadcast, message->newer);
    subscriber->next++;
    subscriber->previous = *taken = message;
    return (ssize_t)message->size;
}

/* Takes the next message. It is copied to `buffer` if that is cheap, and else borrowed. */
WEFT__INLINE ssize_t take(weft_subscriber *subscriber, void *buffer, size_t size) {
    end_borrow(subscriber);
    struct message *message = NULL;
    weft__spin_lock(&subscriber->broadcast->lock);
    ssize_t result = advance(subscriber, size, &message);
    if (message && buffer && message->size <= LONGEST_LOCKED_COPY) {
        weft__copy_item(buffer, message->bytes, message->size);
    } else if (message) {
        weft__fetch_add(&message->references, 1);
        subscriber->borrowed = message;
    }
    unlock_and_trim(subscriber->broadcast);
    return result;
}

ssize_t weft_subscriber_try_receive(weft_subscriber *subscriber, void *buffer, size_t size) {
    ssize_t result = take(subscriber, buffer, size);
    if (subscriber->borrowed) weft__copy_item(buffer, subscriber->borrowed->bytes, (size_t)result);
    end_borrow(subscriber);
    return result;
}

ssize_t weft_subscriber_try_borrow(weft_subscriber *subscriber, const void **message) {
    ssize_t result = take(subscriber, NULL, SIZE_MAX);
    *message = subscriber->borrowed ? subscriber->borrowed->bytes : NULL;
    return result;
}

static bool message_try(struct weft__op *op) {
    weft_subscriber *subscriber = op->data;
    weft__spin_lock(&subscriber->broadcast->lock);
    bool ready = is_ready(subscriber);
    weft__spin_unlock_as(&subscriber->broadcast->lock, 0);
    op->result = 0;
    return ready;
}

static bool message_enlist(struct weft__op *op) {
    weft_broadcast *broadcast = op->object;
    weft__spin_lock(&broadcast->lock);
    bool waits = !is_ready(op->data);
    if (waits) weft__waiters_add(&broadcast->waiters, op);
    weft__spin_unlock_as(&broadcast->lock, 0);
    return waits;
}

static void message_withdraw(struct weft__op *op) {
    weft_broadcast *broadcast = op->object;
    weft__waiters_withdraw(&broadcast->lock, &broadcast->waiters, op);
}

static const struct weft__op_type message_op = {.call = "weft_subscriber_receive",
                                                .try_now = message_try,
                                                .enlist = message_enlist,
                                                .withdraw = message_withdraw};

ssize_t weft_subscriber_receive(weft_subscriber *subscriber, void *buffer, size_t size) {
    int error = weft__wait_begin(__func__, 1);
    while (!error) {
        ssize_t result = weft_subscriber_try_receive(subscriber, buffer, size);
        if (result != -EAGAIN) return result;
        error = weft__wait_parked(&message_op, subscriber->broadcast, subscriber);
    }
    return error;
}

ssize_t weft_subscriber_borrow(weft_subscriber *subscriber, const void **message) {
    int error = weft__wait_begin(__func__, 1);
    while (!error) {
        ssize_t result = weft_subscriber_try_borrow(subscriber, message);
        if (result != -EAGAIN) return result;
        error = weft__wait_parked(&message_op, subscriber->broadcast, subscriber);
    }
    return error;
}

weft_op weft_op_message(weft_subscriber *subscriber) {
    return weft__op_new(&message_op, subscriber->broadcast, subscriber);
}
