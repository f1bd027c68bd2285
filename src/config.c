#include "config.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/cores.h"
#include "base/log.h"
#include "base/system.h"
#include "sched/scheduler.h"

enum { MOST_WORKERS = 4096, USUAL_STACK = 256 * 1024 };

/* A variable's value without the space around it. Empty is the same as unset. */
struct setting {
    const char *name;
    const char *text;
    size_t length;
};

static struct setting read_setting(const char *name) {
    const char *text = getenv(name);
    if (!text) text = "";
    while (isspace((unsigned char)*text)) text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1])) length--;
    return (struct setting){name, text, length};
}

static bool says(struct setting setting, const char *word) {
    return setting.length == strlen(word) && strncasecmp(setting.text, word, setting.length) == 0;
}

static int reject(struct setting setting, const char *expected) {
    weft__log(WEFT_LOG_ERROR, "%s=%.*s is not valid: it must be %s", setting.name,
              (int)WEFT__MIN(setting.length, 64), setting.text, expected);
    return -EINVAL;
}

/* Reads decimal digits, and returns where they stop, or NULL if there are none. */
static const char *read_number(const char *text, unsigned long *number) {
    char *end;
    *number = strtoul(text, &end, 10);
    return isdigit((unsigned char)*text) ? end : NULL;
}

static int read_workers(weft_config *config) {
    struct setting setting = read_setting("WEFT_WORKERS");
    if (config->workers || !setting.length || says(setting, "auto")) return 0;
    unsigned long count;
    if (read_number(setting.text, &count) != setting.text + setting.length || count < 1 ||
        count > MOST_WORKERS)
        return reject(setting, "a whole number from 1 to 4096, or auto");
    config->workers = (unsigned)count;
    return 0;
}

static int read_backend(weft_config *config) {
    struct setting setting = read_setting("WEFT_BACKEND");
    if (config->backend || !setting.length || says(setting, "auto")) return 0;
    if (says(setting, "uring") || says(setting, "io_uring"))
        config->backend = WEFT_BACKEND_URING;
    else if (says(setting, "epoll"))
        config->backend = WEFT_BACKEND_EPOLL;
    return config->backend ? 0 : reject(setting, "uring, epoll or auto");
}

static int read_io(weft_config *config) {
    struct setting setting = read_setting("WEFT_IO");
    if (config->io || !setting.length || says(setting, "auto")) return 0;
    if (!says(setting, "thread")) return reject(setting, "auto or thread");
    /* A virtual clock would jump while the I/O thread was still completing a request. */
    if (!config->virtual_time) config->io = WEFT_IO_THREAD;
    return 0;
}

static int read_pinning(weft_config *config) {
    static const char *const yes[] = {"1", "yes", "true", "on"};
    static const char *const no[] = {"0", "no", "false", "off"};
    struct setting setting = read_setting("WEFT_PIN_WORKERS");
    if (config->pin_workers || !setting.length || says(setting, "auto")) return 0;
    for (size_t i = 0; i < WEFT__COUNT_OF(yes); i++) {
        config->pin_workers = says(setting, yes[i]);
        if (config->pin_workers || says(setting, no[i])) return 0;
    }
    return reject(setting, "1 or 0");
}

/* weft__kernel_allows reads it again wherever a feature is probed. What follows the second number
 * is ignored, so that the output of `uname -r` will do. */
static int check_kernel(void) {
    struct setting setting = read_setting("WEFT_KERNEL");
    if (!setting.length || says(setting, "auto")) return 0;
    unsigned long part;
    const char *dot = read_number(setting.text, &part);
    if (dot && *dot == '.' && read_number(dot + 1, &part)) return 0;
    return reject(setting, "a Linux version, such as 5.15 or 6.1.0-18-amd64, or auto");
}

static const char *fault_in(const weft_config *config) {
    static const weft_config zero;
    if (memcmp(config->reserved_, zero.reserved_, sizeof zero.reserved_) != 0)
        return "reserved_ is not zero";
    if (config->workers > MOST_WORKERS) return "workers is over 4096";
    if (config->stack_size > WEFT__LARGEST_STACK) return "stack_size is over 1 GiB";
    if ((unsigned)config->backend > WEFT_BACKEND_EPOLL) return "backend is unknown";
    if ((unsigned)config->io > WEFT_IO_THREAD) return "io is unknown";
    if (config->virtual_time && config->workers > 1) return "virtual_time needs workers of 0 or 1";
    if (config->shuffle && !config->virtual_time) return "shuffle needs virtual_time";
    return NULL;
}

int weft__config_resolve(const weft_config *given, weft_config *out, bool *lone_worker) {
    *out = given ? *given : (weft_config){0};
    const char *fault = fault_in(out);
    if (fault) {
        weft__log(WEFT_LOG_ERROR, "the weft_config is not valid: %s", fault);
        return -EINVAL;
    }
    if (out->virtual_time) out->workers = 1;
    if (read_workers(out) || read_backend(out) || read_io(out) || read_pinning(out) ||
        check_kernel())
        return -EINVAL;

    *lone_worker = out->workers == 1;
    if (!out->workers) out->workers = weft__usable_cores();
    size_t page = weft__page_size();
    size_t size = out->stack_size ? WEFT__MAX(out->stack_size, WEFT__SMALLEST_STACK) : USUAL_STACK;
    out->stack_size = (size + page - 1) / page * page;
    return 0;
}
