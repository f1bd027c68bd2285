/* A getaddrinfo that asks no server. "slow.test" is 127.0.0.2, once the test lets it answer, and no
 * other name is known. And an accept4 that can lose a race. */
#ifndef WEFT_TESTS_INTERCEPT_RESOLVER_H
#define WEFT_TESTS_INTERCEPT_RESOLVER_H

#include <semaphore.h>

/* A lookup of "slow.test" posts the first, and then waits for the second. */
extern sem_t resolver_asked, resolver_may_answer;

/* While this has a permit, accept4 takes one and loses a client to a rival before it begins. It
 * then posts the second. */
extern sem_t rival_may_win, rival_has_won;

#endif
