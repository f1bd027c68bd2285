/* This suite's getaddrinfo. It asks the system's about "localhost" and about nothing else. */
#ifndef WEFT_TESTS_RESOLVER_H
#define WEFT_TESTS_RESOLVER_H

/* From now on "mock.test" has these IP addresses, given with spaces between. */
void resolver_answer(const char *addresses);
/* From now on "mock.test" fails with this EAI_ status and errno. */
void resolver_fail(int status, int error);

/* "stuck.test" is 127.0.0.1, but each look-up blocks its thread until one call of this. */
void resolver_release(void);
/* In a task: waits until one more look-up of "stuck.test" has begun. */
void resolver_await_stuck(void);

int resolver_calls(void);

#endif
