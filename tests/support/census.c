#include "support/census.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "base/system.h"
#include "support/check.h"

int count_descriptors(void) {
    glob_t found;
    CHECK_OK(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found));
    int count = (int)found.gl_pathc - 1; /* glob had the directory open */
    globfree(&found);
    return count;
}

int count_sockets(void) {
    glob_t found;
    CHECK_OK(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found));
    int count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat status;
        count += stat(found.gl_pathv[i], &status) == 0 && S_ISSOCK(status.st_mode);
    }
    globfree(&found);
    return count;
}

int count_threads(const char *prefix) {
    glob_t found;
    CHECK_OK(glob("/proc/self/task/*/comm", GLOB_NOSORT, NULL, &found));
    int count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char name[32];
        count += weft__read_text(found.gl_pathv[i], name, sizeof name) > 0 &&
                 strncmp(name, prefix, strlen(prefix)) == 0;
    }
    globfree(&found);
    return count;
}
