/* What the process holds, for finding leaks. */
#ifndef WEFT_TESTS_CENSUS_H
#define WEFT_TESTS_CENSUS_H

int count_descriptors(void);

/* Threads whose names start with `prefix`. A joined thread can stay listed for a moment. */
int count_threads(const char *prefix);

#endif
