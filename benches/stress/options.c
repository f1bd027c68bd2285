#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TASKS = 10000, MOST_TASKS = 100000000, MOST_WORKERS = 4096 };
enum flag { TASKS = 256, WORKERS, PHASE, IO, JSON, TRACE, HELP };

static const struct option flags[] = {
    {"tasks", required_argument, NULL, TASKS}, {"workers", required_argument, NULL, WORKERS},
    {"phase", required_argument, NULL, PHASE}, {"io", required_argument, NULL, IO},
    {"json", no_argument, NULL, JSON},         {"trace", required_argument, NULL, TRACE},
    {"help", no_argument, NULL, HELP},         {0},
};

static _Noreturn void help(void) {
    printf("Usage: weft-stress [OPTION]...\n"
           "Runs crowds of tasks on weft, all alive at once, and checks what they did.\n"
           "\n"
           "  --tasks N      tasks in each phase (default: %d)\n"
           "  --workers N    worker threads (default: one for each usable core)\n"
           "  --phase NAME   run only this phase; repeat it, or list names with commas\n"
           "  --io MODE      auto: each worker serves its own sockets, on a ring (default)\n"
           "                 uring: the same, but fail where io_uring is refused\n"
           "                 thread: the I/O thread serves them all\n"
           "                 epoll: epoll in place of io_uring\n"
           "  --json         print one JSON object in place of the tables\n"
           "  --trace FILE   write each worker's last events as a trace that Perfetto opens;\n"
           "                 it ends where the phases go over to the I/O thread\n"
           "  --help         print this\n"
           "\n"
           "Phases:\n",
           DEFAULT_TASKS);
    for (int i = 0; i < PHASE_COUNT; i++)
        printf("  %-10s  %s\n", phases[i].name, phases[i].summary);
    puts("\nThe exit status is 0 if every check passed, 1 if not, and 2 for a bad command line.");
    exit(0);
}

__attribute__((format(printf, 1, 2))) static _Noreturn void refuse(const char *format, ...) {
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *c = line; *c; c++) {
        if (iscntrl((unsigned char)*c)) *c = '?';
    }
    fprintf(stderr, "weft-stress: %s\n", line);
    exit(2);
}

static char *trim(char *text) {
    while (isspace((unsigned char)*text)) text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = 0;
    return text;
}

static size_t parse_count(const char *flag, const char *text, size_t most) {
    char *end;
    unsigned long long count = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || count < 1 || count > most) {
        refuse("%s takes a number from 1 to %zu, in digits alone, not '%.64s'", flag, most, text);
    }
    return count;
}

static void choose_phases(struct options *options, char *list) {
    while (list) {
        const char *name = trim(strsep(&list, ","));
        char known[128] = "";
        int i = 0;
        for (; i < PHASE_COUNT && strcasecmp(name, phases[i].name) != 0; i++) {
            size_t used = strlen(known);
            snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", phases[i].name);
        }
        if (i == PHASE_COUNT) refuse("--phase takes one of %s, not '%.64s'", known, name);
        options->chosen[i] = true;
    }
}

static void choose_io(weft_config *config, const char *mode) {
    bool thread = strcasecmp(mode, "thread") == 0, epoll = strcasecmp(mode, "epoll") == 0;
    bool uring = strcasecmp(mode, "uring") == 0;
    if (!thread && !epoll && !uring && strcasecmp(mode, "auto") != 0) {
        refuse("--io takes auto, uring, thread or epoll, not '%.64s'", mode);
    }
    config->io = thread ? WEFT_IO_THREAD : WEFT_IO_AUTO;
    config->backend = uring ? WEFT_BACKEND_URING : WEFT_BACKEND_AUTO;
    if (epoll) config->backend = WEFT_BACKEND_EPOLL;
}

struct options parse_options(int argc, char **argv) {
    struct options options = {.tasks = DEFAULT_TASKS};
    for (;;) {
        const char *word = argv[optind];
        int flag = getopt_long(argc, argv, "+:h", flags, NULL);
        if (flag == -1) break;
        switch (flag) {
        case TASKS:
            options.tasks = parse_count("--tasks", trim(optarg), MOST_TASKS);
            break;
        case WORKERS:
            options.config.workers = (unsigned)parse_count("--workers", trim(optarg), MOST_WORKERS);
            break;
        case PHASE:
            choose_phases(&options, optarg);
            break;
        case IO:
            choose_io(&options.config, trim(optarg));
            break;
        case JSON:
            options.json = true;
            break;
        case TRACE:
            options.trace = optarg;
            break;
        case HELP:
        case 'h':
            help();
        case ':':
            refuse("%.64s needs a value", word);
        default:
            refuse("unknown option '%.64s'; --help lists them", word);
        }
    }
    if (optind < argc)
        refuse("unexpected argument '%.64s'; --help lists the options", argv[optind]);
    if (!memchr(options.chosen, true, sizeof options.chosen)) {
        for (int i = 0; i < PHASE_COUNT; i++) options.chosen[i] = true;
    }
    return options;
}
