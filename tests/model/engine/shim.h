/* What base/atomic.h becomes in a model check. */
#ifndef WEFT_MODEL_SHIM_H
#define WEFT_MODEL_SHIM_H

#include <stdint.h>

enum model_change { MODEL_SWAP, MODEL_ADD, MODEL_SUBTRACT, MODEL_OR, MODEL_AND };

static inline uint64_t model_apply(enum model_change change, uint64_t old, uint64_t operand) {
    const uint64_t results[] = {[MODEL_SWAP] = operand,
                                [MODEL_ADD] = old + operand,
                                [MODEL_SUBTRACT] = old - operand,
                                [MODEL_OR] = old | operand,
                                [MODEL_AND] = old & operand};
    return results[change];
}

/* `where` names the step in a trace. */
uint64_t model_load(const void *at, unsigned size, memory_order order, const char *where);
void model_store(void *at, unsigned size, uint64_t value, memory_order order, const char *where);
uint64_t model_change(void *at, unsigned size, uint64_t operand, enum model_change change,
                      const char *where);
bool model_cas(void *at, unsigned size, void *expected, uint64_t value, const char *where);
void model_fence(void);
void model_fence_after_lock(void);

#define MODEL_TEXT_(number) #number
#define MODEL_LINE_(number) __FILE__ ":" MODEL_TEXT_(number)
#define MODEL_WHERE(text) MODEL_LINE_(__LINE__) " " #text
#define MODEL_TYPE_(at) __typeof__((void)0, *(at))
#define MODEL_BITS_(at, value) (uint64_t)(MODEL_TYPE_(at))(value)
#define MODEL_CHANGE_(at, operand, change)                                                         \
    __extension__({                                                                                \
        (MODEL_TYPE_(at)) model_change((void *)(at), sizeof *(at), MODEL_BITS_(at, operand),       \
                                       change, MODEL_WHERE(at));                                   \
    })

#define weft__load(at, order)                                                                      \
    ((MODEL_TYPE_(at))model_load((const void *)(at), sizeof *(at), memory_order_##order,           \
                                 MODEL_WHERE(at)))
#define weft__store(at, value, order)                                                              \
    model_store((void *)(at), sizeof *(at), MODEL_BITS_(at, value), memory_order_##order,          \
                MODEL_WHERE(at))
#define weft__cas(at, expected, value)                                                             \
    model_cas((void *)(at), sizeof *(at), expected, MODEL_BITS_(at, value), MODEL_WHERE(at))
#define weft__swap(at, value) MODEL_CHANGE_(at, value, MODEL_SWAP)
#define weft__fetch_add(at, amount) MODEL_CHANGE_(at, amount, MODEL_ADD)
#define weft__fetch_sub(at, amount) MODEL_CHANGE_(at, amount, MODEL_SUBTRACT)
#define weft__fetch_or(at, bits) MODEL_CHANGE_(at, bits, MODEL_OR)
#define weft__fetch_and(at, bits) MODEL_CHANGE_(at, bits, MODEL_AND)

#define weft__fence() model_fence()
#define weft__fence_after_lock() model_fence_after_lock()
#define weft__compiler_fence() (void)0

#define weft__peek(at) weft__load(at, relaxed)
#define weft__poke(at, value) weft__store(at, value, relaxed)

#endif
