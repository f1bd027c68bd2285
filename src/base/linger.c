#include "base/linger.h"

#include "base/clock.h"
#include "base/spin.h"

enum { LINGER_NS = 25000, LONGEST_PENALTY = 255 };

bool weft__linger(struct weft__patience *patience, bool (*has_come)(void *), void *arg) {
    if (patience->skip) {
        patience->skip--;
        return false;
    }
    int64_t end = weft__clock() + LINGER_NS;
    do {
        if (has_come(arg)) {
            patience->penalty /= 2;
            return true;
        }
        weft__backoff(&(unsigned){0});
    } while (weft__clock() < end);
    patience->skip = patience->penalty;
    patience->penalty = (uint16_t)WEFT__MIN(2 * patience->penalty + 1, LONGEST_PENALTY);
    return false;
}
