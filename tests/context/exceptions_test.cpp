#include <csignal>
#include <exception>
#include <stdexcept>
#include <string>

#include "support/child.h"
#include "support/run.h"

namespace {

struct WaitsWhileUnwinding {
    ~WaitsWhileUnwinding() {
        CHECK_EQ(std::uncaught_exceptions(), 1);
        CHECK_OK(weft_yield());
        CHECK_EQ(std::uncaught_exceptions(), 1);
    }
};

int throw_and_rethrow(void *arg) {
    const std::string mine = std::to_string(reinterpret_cast<intptr_t>(arg));
    CHECK(!std::current_exception() && std::uncaught_exceptions() == 0);
    for (int round = 0; round < 20; round++) {
        try {
            try {
                WaitsWhileUnwinding waits;
                throw std::runtime_error(mine);
            } catch (...) {
                CHECK_OK(weft_sleep(WEFT_US(10)));
                throw;
            }
        } catch (const std::runtime_error &error) {
            CHECK_STR(error.what(), mine.c_str());
        }
    }
    return 0;
}

int let_one_escape(void * /*unused*/) {
    throw std::runtime_error("the reason");
}

} // namespace

TASK_TEST(exceptions, stay_with_their_task_across_waits) {
    WEFT_GROUP(group, 0);
    for (intptr_t i = 0; i < 20; i++)
        CHECK_OK(weft_group_spawn(&group, throw_and_rethrow, reinterpret_cast<void *>(i)));
    CHECK_OK(weft_group_join(&group));
}

Test(exceptions, one_that_escapes_terminates_with_the_tasks_name) {
    weft_fn *body = let_one_escape;
    CHECK_ABORTS(run_as_culprit, &body, "an exception escaped from task \"culprit\"", "the reason");
}
