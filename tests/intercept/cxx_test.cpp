#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <unistd.h>
#include <vector>

#include "scene.h"

namespace {

std::atomic<int> initialisations;

int initialise_slowly() {
    CHECK_OK(usleep(2000));
    if (++initialisations == 1) throw std::runtime_error("the first try fails");
    return 42;
}

void run_many(void (*body)()) {
    std::vector<weft_task *> tasks(32);
    for (auto &task : tasks) task = spawn_intercepted(body);
    for (auto *task : tasks) CHECK_OK(weft_join(task));
}

void use_static() {
    try {
        static int value = initialise_slowly();
        CHECK_EQ(value, 42);
    } catch (const std::runtime_error &) {
        /* The guard was given up, so this parks, and another task runs meanwhile. */
        while (initialisations < 2) std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
}

int share_static(void *) {
    run_many(use_static);
    CHECK_EQ(initialisations, 2);
    return 0;
}

std::mutex mutex;
std::condition_variable changed;
int arrived;

void meet() {
    std::unique_lock<std::mutex> lock(mutex);
    if (++arrived % 32 == 0) changed.notify_all();
    changed.wait(lock, [] { return arrived % 32 == 0; });
}

} // namespace

/* If the first task parked inside the initialiser, the next would block their thread for good. */
Test(cxx, a_statics_initialiser_may_wait_on_one_worker) {
    run_on(1, share_static, nullptr);
}

Test(cxx, a_statics_initialiser_may_wait_on_many_workers) {
    run_on(8, share_static, nullptr);
}

TASK_TEST(cxx, a_condition_variable_wakes_all) {
    run_many(meet);
}

TASK_TEST(cxx, an_exception_ends_the_interception) {
    bool caught = false;
    try {
        weft_intercept([](void *) -> int { throw std::runtime_error("thrown"); }, nullptr);
    } catch (const std::runtime_error &) {
        caught = true;
    }
    CHECK(caught);
    WEFT_TIMEOUT(0);
    CHECK_OK(usleep(1));
}
