/* Every atomic step of the library goes through these macros. A model check defines
 * WEFT__ATOMIC_SHIM as a header that takes control at each step. */
#ifndef WEFT_BASE_ATOMIC_H
#define WEFT_BASE_ATOMIC_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/compiler.h"

#ifdef WEFT__ATOMIC_SHIM
#include WEFT__ATOMIC_SHIM
#else

#define weft__load(at, order) atomic_load_explicit(at, memory_order_##order)
#define weft__store(at, value, order) atomic_store_explicit(at, value, memory_order_##order)

/* Every read-modify-write is sequentially consistent. */
#define weft__swap(at, value) atomic_exchange(at, value)
#define weft__cas(at, expected, value) atomic_compare_exchange_strong(at, expected, value)
#define weft__fetch_add(at, amount) atomic_fetch_add(at, amount)
#define weft__fetch_sub(at, amount) atomic_fetch_sub(at, amount)
#define weft__fetch_or(at, bits) atomic_fetch_or(at, bits)
#define weft__fetch_and(at, bits) atomic_fetch_and(at, bits)

#define weft__fence() atomic_thread_fence(memory_order_seq_cst)
/* The cheap half of an asymmetric fence. Its partner is weft__fence_all_threads. */
#define weft__compiler_fence() atomic_signal_fence(memory_order_seq_cst)

/* A full fence, given that the thread has just taken a lock: on x86 that was one already. */
#ifdef __x86_64__
#define weft__fence_after_lock() weft__compiler_fence()
#else
#define weft__fence_after_lock() weft__fence()
#endif

/* Relaxed, with no partner: for statistics, and for hints that are checked again under a lock. */
#define weft__peek(at) weft__load(at, relaxed)
#define weft__poke(at, value) weft__store(at, value, relaxed)

#endif

/* Adds to a statistic that has one writer. */
#define weft__tally(at, amount) weft__poke(at, weft__peek(at) + (amount))

#endif
