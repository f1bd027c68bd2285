#include "base/cores.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/affinity.h"
#include "base/system.h"

enum { MOST_CPUS = 1 << 20, NUMBER_SIZE = 32 };

static unsigned affinity_cores(void) {
    const struct weft__cores *unpinned = weft__cores_before_pin();
    if (unpinned) return (unsigned)CPU_COUNT_S(sizeof *unpinned, unpinned->sets);
    /* The kernel refuses a mask with fewer bits than it has possible CPUs. */
    for (size_t cpus = CPU_SETSIZE; cpus <= MOST_CPUS; cpus *= 2) {
        cpu_set_t *mask = CPU_ALLOC(cpus);
        if (!mask) break;
        size_t size = CPU_ALLOC_SIZE(cpus);
        int count = sched_getaffinity(0, size, mask) == 0 ? CPU_COUNT_S(size, mask) : -errno;
        CPU_FREE(mask);
        if (count > 0) return (unsigned)count;
        if (count != -EINVAL) break;
    }
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (unsigned)online : 1;
}

static bool lists_cpu(char *names) {
    for (const char *name; (name = strsep(&names, ","));)
        if (strcmp(name, "cpu") == 0) return true;
    return false;
}

/* ID:CONTROLLERS:PATH */
struct weft__cgroup weft__parse_cgroup(char *line) {
    line[strcspn(line, "\n")] = '\0';
    const char *id = strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    struct weft__cgroup group = {.path = line};
    if (!line || *line != '/') return group;
    if (strcmp(id, "0") == 0 && !*controllers)
        group.version = 2;
    else if (lists_cpu(controllers))
        group.version = 1;
    return group;
}

/* The kernel writes spaces and the like in paths as \ and three octal digits. */
static const char *unescape(char *path) {
    char *out = path;
    for (const char *in = path; *in; out++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 4;
        } else {
            *out = *in++;
        }
    }
    *out = '\0';
    return path;
}

/* ID PARENT DEVICE ROOT MOUNT-POINT OPTIONS [TAG...] - TYPE SOURCE SUPER-OPTIONS */
struct weft__cgroup weft__parse_cgroup_mount(char *line) {
    line[strcspn(line, "\n")] = '\0';
    for (int skipped = 0; skipped < 3; skipped++) strsep(&line, " ");
    char *root = strsep(&line, " ");
    char *mount_point = strsep(&line, " ");
    while (line && strcmp(strsep(&line, " "), "-") != 0) continue;
    const char *type = strsep(&line, " ");
    strsep(&line, " ");
    if (!root || !mount_point || !type || !line) return (struct weft__cgroup){0};

    struct weft__cgroup mount = {.path = unescape(root), .mount_point = unescape(mount_point)};
    if (strcmp(type, "cgroup2") == 0)
        mount.version = 2;
    else if (strcmp(type, "cgroup") == 0 && lists_cpu(line))
        mount.version = 1;
    return mount;
}

/* In thousandths of a core, rounded up. */
static unsigned parse_share(const char *text) {
    char *rest;
    long long quota = strtoll(text, &rest, 10);
    long long period = strtoll(rest, NULL, 10);
    if (quota <= 0 || period <= 0) return WEFT__NO_QUOTA;
    __int128 share = ((__int128)quota * WEFT__CORE - 1) / period + 1;
    return share < WEFT__NO_QUOTA ? (unsigned)share : WEFT__NO_QUOTA;
}

static unsigned whole_cores(unsigned share) {
    return share == WEFT__NO_QUOTA ? share : (share - 1) / WEFT__CORE + 1;
}

unsigned weft__parse_quota(const char *text) {
    return whole_cores(parse_share(text));
}

static bool join_path(char path[PATH_MAX], const char *start, const char *middle, const char *end) {
    return (size_t)snprintf(path, PATH_MAX, "%s%s%s", start, middle, end) < PATH_MAX;
}

static bool read_setting(const char *directory, const char *name, char *text, size_t size) {
    char path[PATH_MAX];
    return join_path(path, directory, "/", name) && weft__read_text(path, text, size) > 0;
}

static unsigned own_quota(const char *directory, int version) {
    char text[2 * NUMBER_SIZE];
    bool found =
        version == 2
            ? read_setting(directory, "cpu.max", text, sizeof text)
            : read_setting(directory, "cpu.cfs_quota_us", text, NUMBER_SIZE) && *text != '-' &&
                  read_setting(directory, "cpu.cfs_period_us", strchr(text, '\0'), NUMBER_SIZE);
    return found ? parse_share(text) : WEFT__NO_QUOTA;
}

/* The rest of `path` below `top`: empty, or from a slash on. NULL if it is not below. */
static const char *path_below(const char *top, const char *path) {
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(top, path, length) != 0) return NULL;
    const char *rest = path + length;
    if (strcmp(rest, "/") == 0) return "";
    /* A group outside the process's cgroup namespace shows as "/..". */
    bool outside = strcmp(rest, "/..") == 0 || strncmp(rest, "/../", 4) == 0;
    return outside || (*rest && *rest != '/') ? NULL : rest;
}

static unsigned tightest_quota(const char *root, struct weft__cgroup mount, const char *below) {
    char directory[PATH_MAX];
    if (!join_path(directory, root, mount.mount_point, below)) return WEFT__NO_QUOTA;
    char *top_end = strchr(directory, '\0') - strlen(below);
    unsigned tightest = WEFT__NO_QUOTA;
    for (char *end = strchr(top_end, '\0'); end; end = strrchr(top_end, '/')) {
        *end = '\0';
        unsigned quota = own_quota(directory, mount.version);
        tightest = WEFT__MIN(tightest, quota);
    }
    return tightest;
}

static FILE *open_own(const char *root, const char *name) {
    char path[PATH_MAX];
    return join_path(path, root, "/proc/self/", name) ? fopen(path, "re") : NULL;
}

/* The result points into `*line`, which the caller frees. */
static struct weft__cgroup find_group(const char *root, char **line) {
    struct weft__cgroup group = {0};
    FILE *file = open_own(root, "cgroup");
    if (!file) return group;
    /* Where both versions are mounted, a controller that version 1 has is not in version 2. */
    while (group.version != 1) {
        char *next = NULL;
        if (getline(&next, &(size_t){0}, file) < 0) {
            free(next);
            break;
        }
        struct weft__cgroup listed = weft__parse_cgroup(next);
        free(listed.version ? *line : next);
        if (!listed.version) continue;
        group = listed;
        *line = next;
    }
    (void)fclose(file);
    return group;
}

static unsigned group_quota(const char *root, struct weft__cgroup group) {
    unsigned quota = WEFT__NO_QUOTA;
    FILE *file = open_own(root, "mountinfo");
    if (!file) return quota;
    char *line = NULL;
    /* The first mount that shows the group will do: a host may have thousands more after it. */
    const char *below = NULL;
    for (size_t size = 0; !below && getline(&line, &size, file) >= 0;) {
        struct weft__cgroup mount = weft__parse_cgroup_mount(line);
        if (mount.version == group.version) below = path_below(mount.path, group.path);
        if (below) quota = tightest_quota(root, mount, below);
    }
    free(line);
    (void)fclose(file);
    return quota;
}

static unsigned cgroup_share(const char *root) {
    char *line = NULL;
    struct weft__cgroup group = find_group(root, &line);
    unsigned quota = group.version ? group_quota(root, group) : WEFT__NO_QUOTA;
    free(line);
    return quota;
}

unsigned weft__cgroup_cores(const char *root) {
    return whole_cores(cgroup_share(root));
}

unsigned weft__binding_quota(void) {
    unsigned share = cgroup_share("");
    return share / WEFT__CORE < affinity_cores() ? share : 0;
}

unsigned weft__usable_cores(void) {
    unsigned cores = affinity_cores();
    unsigned quota = cores > 1 ? weft__cgroup_cores("") : WEFT__NO_QUOTA;
    return WEFT__MIN(cores, quota);
}
