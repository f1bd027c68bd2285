/* Defines the calls that -fsanitize=thread puts around plain accesses. The one file of a program
 * that includes this has `check_access` and `SITE`. */
#ifndef WEFT_MODEL_HOOKS_H
#define WEFT_MODEL_HOOKS_H

#define HOOK(name, parameters, size, writes)                                                       \
    void __tsan_##name parameters;                                                                 \
    void __tsan_##name parameters {                                                                \
        check_access(at, size, writes, SITE);                                                      \
    }
#define HOOKS(size)                                                                                \
    HOOK(read##size, (void *at), size, false)                                                      \
    HOOK(write##size, (void *at), size, true)

HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
HOOK(read_range, (void *at, long size), (size_t)size, false)
HOOK(write_range, (void *at, long size), (size_t)size, true)

void __tsan_init(void);
void __tsan_init(void) {}

#endif
