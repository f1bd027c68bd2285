/* Keys and their values, for any number of tasks at once. */
#ifndef KV_STORE_H
#define KV_STORE_H

#include "buffer.h"

/* For keys, values and their records together. */
enum { STORE_MOST_BYTES = 1024 * 1024 * 1024 };

struct store;

/* NULL without memory. */
struct store *store_new(void);
void store_free(struct store *store);

/* Each of these can also fail as weft_mutex_lock() does. */

/* Adds the value, or a null, to `reply`. Returns 0. */
int store_get(struct store *store, struct text key, struct buffer *reply);
/* `expiry` is a weft_now() or WEFT_FOREVER. Returns 0 or -ENOMEM. */
int store_set(struct store *store, struct text key, struct text value, int64_t expiry);
/* Returns 1 if the key was there, or 0. */
int store_delete(struct store *store, struct text key);
/* Returns 0; -EDOM if the value is no integer; -ERANGE if it is the largest; or -ENOMEM. */
int store_increment(struct store *store, struct text key, int64_t *result);

#endif
