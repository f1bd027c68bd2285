/* What the benchmarks ask of the host. */
#ifndef BENCHES_HOST_H
#define BENCHES_HOST_H

#include <stddef.h>

/* Raises the soft limit on descriptors to the hard one, and returns it. */
size_t raise_descriptor_limit(void);

/* Counts those whose link in /proc starts with `kind`, such as "socket:"; "" counts all. */
size_t open_descriptors(const char *kind);

size_t resident_bytes(void);
size_t peak_resident_bytes(void);
size_t available_bytes(void);

#endif
