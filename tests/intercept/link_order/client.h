#ifndef WEFT_TESTS_CLIENT_H
#define WEFT_TESTS_CLIENT_H

/* Returns 0 if the blocking calls of two tasks on one thread let each other run. */
int run_client(void);

#endif
