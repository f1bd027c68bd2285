/* The command line. */
#ifndef STRESS_OPTIONS_H
#define STRESS_OPTIONS_H

#include "phase.h"

struct options {
    size_t tasks;
    weft_config config;
    bool chosen[PHASE_COUNT];
    bool json;
    const char *trace; /* may be NULL */
};

/* Exits with 0 after --help, and with 2 after one line about a mistake. */
struct options parse_options(int argc, char **argv);

#endif
