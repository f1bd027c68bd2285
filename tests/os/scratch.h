/* What the tests of files and processes work with. */
#ifndef WEFT_TESTS_OS_SCRATCH_H
#define WEFT_TESTS_OS_SCRATCH_H

#include <stddef.h>
#include <stdint.h>

/* A suite's .init and .fini: each test runs in an empty directory of its own. */
void enter_scratch(void);
void leave_scratch(void);

void put_file(const char *path, const void *data, size_t size);

/* Bytes for free(), the same for the same seed. */
char *random_bytes(size_t size, uint64_t seed);

/* The descriptors that these tests could leak. The runtime's own come and go as it pleases. */
int count_handles(void);

/* Lowers the limit on descriptors so that `count` more can be opened. */
void leave_descriptors(int count);
void restore_descriptors(void);

/* A step for weft_then() that ends the task with the wait's result. */
int give_result(void *unused, int result);

#endif
