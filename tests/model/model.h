/* Writing a model check. docs/model-checking.md has the whole picture.
 *
 * A scenario is a function that runs as the first thread, once for each schedule. It must do the
 * same for the same schedule, and keep what its threads share on the heap or on a stack: statics
 * are neither watched for races nor reset. The run ends when it returns. */
#ifndef WEFT_MODEL_H
#define WEFT_MODEL_H

#include <criterion/criterion.h>
#include <pthread.h>
#include <weft/weft.h>

#include "base/atomic.h"

typedef void model_scenario(int variant);

/* A Criterion test. After the name comes a bound on deviations for each variant, from 0 up. */
#define MODEL_TEST(suite, name, ...)                                                               \
    static model_scenario suite##_##name##_scenario;                                               \
    Test(suite, name) {                                                                            \
        const unsigned bounds[] = {__VA_ARGS__};                                                   \
        bool passes = model_check(#suite "/" #name, suite##_##name##_scenario, bounds,             \
                                  WEFT__COUNT_OF(bounds));                                         \
        cr_assert(passes);                                                                         \
    }                                                                                              \
    static void suite##_##name##_scenario(__attribute__((unused)) int variant)

/* Prints the count of schedules, or the trace of one that fails. */
bool model_check(const char *name, model_scenario *scenario, const unsigned bounds[], int variants);
/* The same in silence, for one variant. Returns why a schedule failed, or NULL. */
const char *model_search(model_scenario *scenario, unsigned bound, int variant);

/* Schedules deviate only between these two. Races are looked for from the first on. */
void model_begin(void);
void model_end(void);

WEFT__PRINTF(1) _Noreturn void model_fail(const char *format, ...);
#define EXPECT(condition) ((condition) ? (void)0 : model_fail("%s", MODEL_WHERE(condition)))
#define EXPECT_EQ(got, wanted) model_expect_equal((long)(got), (long)(wanted), MODEL_WHERE(got))
void model_expect_equal(long got, long wanted, const char *where);

pthread_t model_start(void (*body)(void *), void *arg);
void model_join(pthread_t thread);

/* Holds the thread, as a computation does, for a time or until a flag is raised. */
void model_compute(int64_t duration);
typedef _Atomic uint32_t model_flag;
void model_compute_until(model_flag *flag);
/* The same, but asleep in the kernel. */
void model_sleep(int64_t duration);
void model_sleep_until(model_flag *flag);
void model_raise(model_flag *flag);

/* A mock TCP socket that takes `room` bytes until its peer reads some, and what that peer does. */
int model_socket(size_t room);
void model_peer_write(int fd, const char *text);
void model_peer_shut_down(int fd);
/* From now on a ring's queue holds one completion, and every second receive finds no buffer. */
void model_cramp_rings(void);
/* Waits for `size` bytes. */
void model_peer_read(int fd, char *buffer, size_t size);

#endif
