#include "host.h"

#include <dirent.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

size_t raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0) err(1, "getrlimit");
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

size_t open_descriptors(const char *kind) {
    DIR *directory = opendir("/proc/self/fd");
    if (!directory) err(1, "/proc/self/fd");
    size_t count = 0;
    for (struct dirent *entry; (entry = readdir(directory));) {
        char target[16] = "";
        if (readlinkat(dirfd(directory), entry->d_name, target, sizeof target - 1) < 0) continue;
        count += strncmp(target, kind, strlen(kind)) == 0;
    }
    closedir(directory);
    return count;
}

static size_t read_bytes(const char *path, const char *field) {
    FILE *file = fopen(path, "re");
    if (!file) err(1, "%s", path);
    char line[256];
    size_t kib = 0;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, field, strlen(field)) == 0) kib = strtoul(line + strlen(field), NULL, 10);
    }
    fclose(file);
    return kib * 1024;
}

size_t resident_bytes(void) {
    return read_bytes("/proc/self/status", "VmRSS:");
}

size_t peak_resident_bytes(void) {
    return read_bytes("/proc/self/status", "VmHWM:");
}

size_t available_bytes(void) {
    return read_bytes("/proc/meminfo", "MemAvailable:");
}
