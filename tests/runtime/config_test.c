#include <stdlib.h>

#include "base/cores.h"
#include "base/system.h"
#include "sched/scheduler.h"
#include "support/logs.h"
#include "support/run.h"

static int read_config(void *arg) {
    *(weft_config *)arg = weft_runtime_current()->config;
    return 0;
}

static weft_config in_force(weft_config given) {
    weft_config config;
    CHECK_OK(weft_run_with(&given, read_config, &config));
    return config;
}

Test(config, zero_is_the_default) {
    unsetenv("WEFT_WORKERS");
    weft_config config;
    CHECK_OK(weft_run(read_config, &config));
    CHECK_EQ(config.workers, weft__usable_cores());
    CHECK_EQ(config.stack_size, 256 * 1024);
    CHECK_GE(in_force((weft_config){.stack_size = 1}).stack_size, 32 * 1024);
}

Test(config, the_environment_fills_in_zeroes_however_it_is_typed) {
    setenv("WEFT_WORKERS", " 3\r\n", 1);
    setenv("WEFT_BACKEND", "EPoll ", 1);
    setenv("WEFT_IO", "\tThread\r", 1);
    weft_config config = in_force((weft_config){0});
    CHECK(config.workers == 3 && config.backend == WEFT_BACKEND_EPOLL &&
          config.io == WEFT_IO_THREAD);
    CHECK_EQ(in_force((weft_config){.workers = 5}).workers, 5);
    CHECK_EQ(in_force((weft_config){.virtual_time = true}).workers, 1);
    setenv("WEFT_IO", "", 1);
    CHECK_EQ(in_force((weft_config){0}).io, WEFT_IO_AUTO);
}

Test(config, every_variable_takes_auto) {
    static const char *const names[] = {"WEFT_WORKERS", "WEFT_BACKEND", "WEFT_IO", "WEFT_KERNEL"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) setenv(names[i], " Auto\r\n", 1);
    CHECK_EQ(in_force((weft_config){0}).workers, weft__usable_cores());
    CHECK(weft__kernel_allows(99, 0));
}

Test(config, a_kernel_is_named_as_uname_prints_it) {
    static const char *const names[] = {"5.15", " 5.15.0-91-generic\n", "5.15.167.4-WSL2+"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        setenv("WEFT_KERNEL", names[i], 1);
        in_force((weft_config){0});
        CHECK(weft__kernel_allows(5, 15) && !weft__kernel_allows(5, 16));
    }
}

Test(config, a_bad_variable_is_an_error_that_names_it) {
    static const char *const cases[][2] = {
        {"WEFT_WORKERS", "0"},      {"WEFT_WORKERS", "-1"},
        {"WEFT_WORKERS", "2x"},     {"WEFT_WORKERS", "2 2"},
        {"WEFT_WORKERS", "4097"},   {"WEFT_WORKERS", "99999999999999999999"},
        {"WEFT_BACKEND", "kqueue"}, {"WEFT_IO", "threads"},
        {"WEFT_KERNEL", "five"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        logs_capture();
        setenv(cases[i][0], cases[i][1], 1);
        CHECK_EQ(weft_run(wait_forever, NULL), -EINVAL);
        CHECK_LOGGED(cases[i][0], cases[i][1]);
        unsetenv(cases[i][0]);
    }
}

Test(config, a_bad_field_is_an_error_that_names_it) {
    static const struct {
        weft_config config;
        const char *field;
    } cases[] = {{{.workers = 5000}, "workers"},
                 {{.stack_size = SIZE_MAX}, "stack_size"},
                 {{.backend = (weft_backend)7}, "backend"},
                 {{.io = (weft_io_mode)7}, "io is"},
                 {{.virtual_time = true, .workers = 2}, "virtual_time"},
                 {{.shuffle = 1}, "shuffle"},
                 {{.reserved_ = {[15] = 1}}, "reserved_"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        logs_capture();
        weft_runtime *runtime;
        CHECK_EQ(weft_runtime_start(&runtime, &cases[i].config), -EINVAL);
        CHECK_LOGGED(cases[i].field);
    }
}
