/* How many cores the process may use. */
#ifndef WEFT_BASE_CORES_H
#define WEFT_BASE_CORES_H

#include <limits.h>
#include <stdbool.h>

#define WEFT__NO_QUOTA UINT_MAX

/* The tightest of the calling thread's affinity mask and the CPU quotas of its cgroup and that
 * one's ancestors, rounded up. At least 1. */
unsigned weft__usable_cores(void);

/* The quotas alone, or WEFT__NO_QUOTA. `root` goes before every path: "" outside tests. */
unsigned weft__cgroup_cores(const char *root);

/* That quota in thousandths of a core, or 0 unless the cores of the affinity mask could exceed it.
 */
enum { WEFT__CORE = 1000 };
unsigned weft__binding_quota(void);

/* The parsers. They take any text, cut `line` up in place, and return pointers into it. */

struct weft__cgroup {
    int version; /* 1 or 2; 0 if the line is not about the CPU controller */
    const char *path;
    const char *mount_point; /* for a mount: where the group `path` is to be found */
};

/* A line of /proc/self/cgroup. */
struct weft__cgroup weft__parse_cgroup(char *line);
/* A line of /proc/self/mountinfo. */
struct weft__cgroup weft__parse_cgroup_mount(char *line);
/* "QUOTA PERIOD" as cores, or WEFT__NO_QUOTA unless both are positive numbers. */
unsigned weft__parse_quota(const char *text);

#endif
