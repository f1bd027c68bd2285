/* What the process holds, for finding leaks. */
#ifndef WEFT_TESTS_CENSUS_H
#define WEFT_TESTS_CENSUS_H

int count_descriptors(void);
/* For use inside a runtime, whose workers open descriptors of their own on their first I/O. */
int count_sockets(void);

/* Threads whose names start with `prefix`. A joined thread can stay listed for a moment. */
int count_threads(const char *prefix);

#endif
