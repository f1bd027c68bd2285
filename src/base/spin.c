#include "base/spin.h"

WEFT__NOINLINE uint32_t weft__spin_lock_contended(weft__spin *word) {
    for (unsigned rounds = 0;;) {
        uint32_t state = weft__peek(word);
        if (!(state & WEFT__LOCKED) && weft__cas(word, &state, state | WEFT__LOCKED)) return state;
        weft__backoff(&rounds);
    }
}
