/* Which call fails. Each wrapper asks `strikes` about each kind of fault that its call can have. */
#ifndef WEFT_TESTS_FAULTS_INJECT_H
#define WEFT_TESTS_FAULTS_INJECT_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>

enum fault {
    /* After these, a program may end with an error. */
    NO_MEMORY,     /* for an allocation, a mapping or a thread */
    NO_DESCRIPTOR, /* EMFILE */
    REFUSAL,       /* any other failure of a system call or of a ring's request */
    /* These the library must hide. */
    INTERRUPTION, /* EINTR */
    NOT_READY,    /* EAGAIN */
    SHORT_COUNT,
    NO_BUFFER, /* ENOBUFS for a ring's receive */
    FULL_RING, /* EBUSY */
    FAULT_KINDS,
    FIRST_HARMLESS = INTERRUPTION
};

enum pattern {
    ONCE,        /* only the Nth call */
    FOR_A_WHILE, /* from the Nth call on, for a few milliseconds */
    ONE_IN_N     /* irregularly, or a loop of N calls would meet it in the same place for ever */
};

/* One run. It lies in memory that the run shares with its parent. */
struct plan {
    enum fault fault;
    enum pattern pattern;
    unsigned n;              /* from 1; 0 for no fault */
    bool small_ring;         /* with room for two submissions */
    atomic_bool has_started; /* until then, calls are neither counted nor failed */
    atomic_uint calls[FAULT_KINDS];
    const char *_Atomic first_struck;
};

/* What is allocated between this call and one with NULL is accounted for. */
void follow_plan(struct plan *plan);
struct plan *current_plan(void);

bool strikes(enum fault fault, const char *call);

/* Also sets errno. */
static inline bool fails(enum fault fault, const char *call, int error) {
    if (!strikes(fault, call)) return false;
    errno = error;
    return true;
}

/* Aborts if a block, a mapping, a thread or a timer that was made under the plan is still there. */
void check_all_given_back(void);

/* Whether this kernel lets the wrappers choose a request's result. Call it before any plan. */
bool probe_ring(void);

/* Begins the wrapper of `name`, which can call __real_<name>. CMake looks for these macros. */
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

/* Takes the semicolon after a macro that makes a whole wrapper. */
#define END_WRAP _Static_assert(true, "")

/* A whole wrapper, for a call that gives -1 and has one way to fail. */
#define WRAP_CALL(type, name, fault, error, arguments, ...)                                        \
    WRAP(type, name, __VA_ARGS__) {                                                                \
        return fails(fault, #name, error) ? -1 : __real_##name arguments;                          \
    }                                                                                              \
    END_WRAP

#endif
