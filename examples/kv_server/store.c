/* Hash tables, each under its own mutex, so that workers rarely meet. A key that has expired goes
 * when it is next looked up, or when the sweep that each insertion advances comes to it. */
#include "store.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <weft/weft.h>

enum { SHARD_BITS = 8, SHARDS = 1 << SHARD_BITS, FIRST_BUCKETS = 8, SWEPT_PER_INSERTION = 2 };

struct entry {
    struct entry *next;
    uint64_t hash;
    int64_t expiry;
    uint32_t key_size, value_size;
    char bytes[]; /* the key and then the value */
};

struct shard {
    _Alignas(128) weft_mutex mutex;
    struct entry **buckets;
    size_t bucket_count; /* a power of two */
    size_t count;
    size_t mortal_count; /* entries with an expiry */
    size_t sweep_at;
};

struct store {
    struct shard shards[SHARDS];
    uint64_t secret[2];
    _Alignas(128) _Atomic size_t bytes;
};

/* Where a key is or would go, with its shard locked. */
struct place {
    struct store *store;
    struct shard *shard;
    struct text key;
    uint64_t hash;
    struct entry **link;
};

static uint64_t rotate(uint64_t word, int bits) {
    return word << bits | word >> (64 - bits);
}

static inline void mix(uint64_t v[4]) {
    v[0] += v[1], v[1] = rotate(v[1], 13) ^ v[0], v[0] = rotate(v[0], 32);
    v[2] += v[3], v[3] = rotate(v[3], 16) ^ v[2];
    v[0] += v[3], v[3] = rotate(v[3], 21) ^ v[0];
    v[2] += v[1], v[1] = rotate(v[1], 17) ^ v[2], v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word) {
    v[3] ^= word;
    mix(v);
    v[0] ^= word;
}

/* SipHash-1-3. With a secret in the hash, no client can pick keys that share a bucket. */
static uint64_t hash_of(const uint64_t secret[2], struct text key) {
    uint64_t v[4] = {secret[0] ^ 0x736f6d6570736575, secret[1] ^ 0x646f72616e646f6d,
                     secret[0] ^ 0x6c7967656e657261, secret[1] ^ 0x7465646279746573};
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= key.size; at += sizeof word) {
        memcpy(&word, key.data + at, sizeof word);
        absorb(v, word);
    }
    uint64_t last = (uint64_t)key.size << 56;
    for (; at < key.size; at++) last |= (uint64_t)(unsigned char)key.data[at] << (at % 8 * 8);
    absorb(v, last);
    v[2] ^= 0xff;
    for (int round = 0; round < 3; round++) mix(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static size_t size_of(const struct entry *entry) {
    return entry ? sizeof *entry + entry->key_size + entry->value_size : 0;
}

static struct text value_of(const struct entry *entry) {
    return (struct text){entry->bytes + entry->key_size, entry->value_size};
}

static bool has_expired(const struct entry *entry) {
    return entry->expiry != WEFT_FOREVER && entry->expiry <= weft_now();
}

static void set_expiry(struct shard *shard, struct entry *entry, int64_t expiry) {
    if (entry->expiry != WEFT_FOREVER) shard->mortal_count--;
    if (expiry != WEFT_FOREVER) shard->mortal_count++;
    entry->expiry = expiry;
}

static void remove_entry(struct store *store, struct shard *shard, struct entry **link) {
    struct entry *entry = *link;
    *link = entry->next;
    set_expiry(shard, entry, WEFT_FOREVER);
    shard->count--;
    store->bytes -= size_of(entry);
    free(entry);
}

static void sweep(struct store *store, struct shard *shard) {
    for (int i = 0; i < SWEPT_PER_INSERTION && shard->mortal_count > 0; i++) {
        struct entry **link = &shard->buckets[shard->sweep_at++ & (shard->bucket_count - 1)];
        while (*link) {
            if (has_expired(*link))
                remove_entry(store, shard, link);
            else
                link = &(*link)->next;
        }
    }
}

/* Without memory the chains just get longer. */
static void resize(struct shard *shard, size_t bucket_count) {
    struct entry **buckets = calloc(bucket_count, sizeof *buckets);
    if (!buckets) return;
    for (size_t i = 0; i < shard->bucket_count; i++) {
        for (struct entry *entry = shard->buckets[i], *next; entry; entry = next) {
            struct entry **bucket = &buckets[entry->hash & (bucket_count - 1)];
            next = entry->next;
            entry->next = *bucket;
            *bucket = entry;
        }
    }
    free(shard->buckets);
    shard->buckets = buckets;
    shard->bucket_count = bucket_count;
}

static int lock_place(struct place *place, struct store *store, struct text key) {
    uint64_t hash = hash_of(store->secret, key);
    struct shard *shard = &store->shards[hash >> (64 - SHARD_BITS)];
    int error = weft_mutex_lock(&shard->mutex);
    if (error) return error;

    struct entry **link = &shard->buckets[hash & (shard->bucket_count - 1)];
    for (struct entry *entry; (entry = *link);) {
        if (entry->hash != hash || entry->key_size != key.size ||
            memcmp(entry->bytes, key.data, key.size) != 0) {
            link = &entry->next;
        } else if (has_expired(entry)) {
            remove_entry(store, shard, link);
        } else {
            break;
        }
    }
    *place = (struct place){store, shard, key, hash, link};
    return 0;
}

static int unlock_place(const struct place *place, int result) {
    weft_mutex_unlock(&place->shard->mutex);
    return result;
}

/* Makes the key's entry, or resizes it, for a value of this size. */
static struct entry *fit_entry(const struct place *place, size_t value_size) {
    size_t old_size = size_of(*place->link);
    size_t size = sizeof(struct entry) + place->key.size + value_size;
    if (size == old_size) return *place->link;

    size_t growth = size - old_size; /* it wraps around to shrink */
    size_t total = atomic_fetch_add(&place->store->bytes, growth) + growth;
    bool fits = total <= STORE_MOST_BYTES || size < old_size;
    struct entry *entry = fits ? realloc(*place->link, size) : NULL;
    if (!entry) {
        place->store->bytes -= growth;
        return NULL;
    }
    if (old_size == 0) {
        *entry = (struct entry){
            .hash = place->hash, .expiry = WEFT_FOREVER, .key_size = (uint32_t)place->key.size};
        memcpy(entry->bytes, place->key.data, place->key.size);
        place->shard->count++;
    }
    entry->value_size = (uint32_t)value_size;
    return *place->link = entry;
}

static int put(const struct place *place, struct text value, int64_t expiry) {
    struct shard *shard = place->shard;
    bool is_new = !*place->link;
    struct entry *entry = fit_entry(place, value.size);
    if (entry) {
        memcpy(entry->bytes + entry->key_size, value.data, value.size);
        set_expiry(shard, entry, expiry);
    }
    if (is_new || !entry) sweep(place->store, shard);
    if (shard->count > shard->bucket_count) resize(shard, 2 * shard->bucket_count);
    return entry ? 0 : -ENOMEM;
}

int store_get(struct store *store, struct text key, struct buffer *reply) {
    struct place place;
    int error = lock_place(&place, store, key);
    if (error) return error;
    if (*place.link)
        reply_string(reply, value_of(*place.link));
    else
        reply_raw(reply, REPLY_NULL);
    return unlock_place(&place, 0);
}

int store_set(struct store *store, struct text key, struct text value, int64_t expiry) {
    struct place place;
    int error = lock_place(&place, store, key);
    return error ? error : unlock_place(&place, put(&place, value, expiry));
}

int store_delete(struct store *store, struct text key) {
    struct place place;
    int error = lock_place(&place, store, key);
    if (error) return error;
    bool is_there = *place.link;
    if (is_there) remove_entry(store, place.shard, place.link);
    return unlock_place(&place, is_there);
}

static int increment(const struct place *place, int64_t *result) {
    const struct entry *entry = *place->link;
    *result = 0;
    if (entry && !resp_parse_integer(value_of(entry), result)) return -EDOM;
    if (*result == INT64_MAX) return -ERANGE;
    char digits[MOST_INTEGER_SIZE];
    return put(place, format_integer(digits + sizeof digits, ++*result),
               entry ? entry->expiry : WEFT_FOREVER);
}

int store_increment(struct store *store, struct text key, int64_t *result) {
    struct place place;
    int error = lock_place(&place, store, key);
    return error ? error : unlock_place(&place, increment(&place, result));
}

struct store *store_new(void) {
    struct store *store = aligned_alloc(_Alignof(struct store), sizeof *store);
    if (!store) return NULL;
    memset(store, 0, sizeof *store);
    bool is_whole = getentropy(store->secret, sizeof store->secret) == 0;
    for (size_t i = 0; i < SHARDS && is_whole; i++) {
        resize(&store->shards[i], FIRST_BUCKETS);
        is_whole = store->shards[i].bucket_count > 0;
    }
    if (is_whole) return store;
    store_free(store);
    return NULL;
}

void store_free(struct store *store) {
    for (struct shard *shard = store->shards; shard < store->shards + SHARDS; shard++) {
        for (size_t i = 0; i < shard->bucket_count; i++)
            while (shard->buckets[i]) remove_entry(store, shard, &shard->buckets[i]);
        free(shard->buckets);
    }
    free(store);
}
