/** @file
 * Messages that every subscriber gets. */
#ifndef WEFT_BROADCAST_H
#define WEFT_BROADCAST_H

#include <weft/common.h>

WEFT_BEGIN_

/** Each subscriber gets every message sent since it subscribed, in order. A message is stored once,
 * until all have had it or newer ones need its room, so a send never waits. */
typedef struct weft_broadcast weft_broadcast;

/** A place in a broadcast. One task or thread uses it at a time. */
typedef struct weft_subscriber weft_subscriber;

/** A broadcast that keeps up to `capacity` bytes of messages in all; an empty one counts as a byte.
 * Each also has a header of 32 bytes. A capacity of 0 is misuse. **Any thread.**
 * @return NULL without memory. */
WEFT_API WEFT_MUST_USE weft_broadcast *weft_broadcast_new(size_t capacity);

/** Copies a message in for those who subscribe now. Never parks. **Any thread.**
 * @return 0, even with no subscriber; `-EMSGSIZE` if it is larger than the capacity; `-EPIPE` once
 * closed; or `-ENOMEM`. */
WEFT_API WEFT_MUST_USE int weft_broadcast_send(weft_broadcast *broadcast, const void *message,
                                               size_t size);

/** How many subscribers there are now. **Any thread.** */
WEFT_API size_t weft_broadcast_subscribers(weft_broadcast *broadcast);

/** Fails later sends. Subscribers get what is left, and then `-EPIPE`. **Any thread.** */
WEFT_API void weft_broadcast_close(weft_broadcast *broadcast);

/** Closes the broadcast and gives it up. Its subscribers keep it alive. NULL is ignored.
 * **Any thread.** */
WEFT_API void weft_broadcast_free(weft_broadcast *broadcast);

/** A subscriber to the messages sent from now on. **Any thread.**
 * @return NULL without memory. */
WEFT_API WEFT_MUST_USE weft_subscriber *weft_subscribe(weft_broadcast *broadcast);

/** Copies the next message to `buffer`, waiting for one. **Waits. Any thread.**
 * @return Its size; `-EOVERFLOW` once if the subscriber fell behind and missed some, after which it
 * goes on from the oldest that is left; `-EMSGSIZE` if it is larger than `size`, and it stays the
 * next; `-EPIPE` once closed and drained; `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE ssize_t weft_subscriber_receive(weft_subscriber *subscriber, void *buffer,
                                                       size_t size);

/** weft_subscriber_receive() if that needs no wait, and else `-EAGAIN`. **Any thread.** */
WEFT_API WEFT_MUST_USE ssize_t weft_subscriber_try_receive(weft_subscriber *subscriber,
                                                           void *buffer, size_t size);

/** weft_subscriber_receive() with no copy: `*message` points to the stored bytes, aligned as by
 * `malloc`, until the subscriber's next borrow, receive or free. So long, they stay in memory even
 * if newer messages take their room. **Waits. Any thread.** */
WEFT_API WEFT_MUST_USE ssize_t weft_subscriber_borrow(weft_subscriber *subscriber,
                                                      const void **message);

/** weft_subscriber_borrow() if that needs no wait, and else `-EAGAIN`. **Any thread.** */
WEFT_API WEFT_MUST_USE ssize_t weft_subscriber_try_borrow(weft_subscriber *subscriber,
                                                          const void **message);

/** Ends the subscription. NULL is ignored. **Any thread.** */
WEFT_API void weft_subscriber_free(weft_subscriber *subscriber);

/** Ready, with 0, once the next receive or borrow needs no wait. It takes nothing.
 * **Any thread.** */
WEFT_API weft_op weft_op_message(weft_subscriber *subscriber);

WEFT_END_

#endif
