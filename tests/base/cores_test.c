#include "base/cores.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "support/check.h"
#include "support/rng.h"

#define OTHER_MOUNT "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
#define V2_MOUNT "30 22 0:26 / /sys/fs/cgroup rw shared:4 master:2 - cgroup2 cgroup2 rw\n"

static char root[] = "/tmp/weft-cores-XXXXXX";

static void make_root(void) {
    CHECK(mkdtemp(root));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *at) {
    (void)status, (void)kind, (void)at;
    return remove(path);
}

static void remove_root(void) {
    CHECK_OK(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
}

static void put(const char *name, const char *text) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    CHECK(file);
    CHECK_GE(fputs(text, file), 0);
    CHECK_OK(fclose(file));
}

TestSuite(cores, .init = make_root, .fini = remove_root);

Test(cores, quotas_round_up) {
    CHECK_EQ(weft__parse_quota("1000 100000\n"), 1);
    CHECK_EQ(weft__parse_quota("200000 100000\n"), 2);
    CHECK_EQ(weft__parse_quota("200001\n100000\n"), 3);
    const char *none[] = {"max 100000\n", "-1\n100000\n", "", "5", "5 0", "99999999999999999999 1"};
    for (size_t i = 0; i < sizeof none / sizeof *none; i++)
        CHECK_EQ(weft__parse_quota(none[i]), WEFT__NO_QUOTA);
}

Test(cores, the_tightest_ancestor_counts) {
    CHECK_EQ(weft__cgroup_cores(root), WEFT__NO_QUOTA);
    put("/proc/self/cgroup", "0::/a/b:c/d\n");
    put("/proc/self/mountinfo", OTHER_MOUNT V2_MOUNT);
    put("/sys/fs/cgroup/a/b:c/d/cpu.max", "max 100000\n");
    put("/sys/fs/cpu.max", "100000 100000\n");
    CHECK_EQ(weft__cgroup_cores(root), WEFT__NO_QUOTA);
    put("/sys/fs/cgroup/a/cpu.max", "450000 100000\n");
    CHECK_EQ(weft__cgroup_cores(root), 5);
    put("/sys/fs/cgroup/a/b:c/d/cpu.max", "800000 100000\n");
    CHECK_EQ(weft__cgroup_cores(root), 5);
    put("/sys/fs/cgroup/a/b:c/d/cpu.max", "300000 100000\n");
    CHECK_EQ(weft__cgroup_cores(root), 3);
}

Test(cores, a_namespace_shows_its_own_group_as_the_top) {
    put("/proc/self/cgroup", "0::/\n");
    put("/proc/self/mountinfo", V2_MOUNT);
    put("/sys/fs/cgroup/cpu.max", "150000 100000\n");
    CHECK_EQ(weft__cgroup_cores(root), 2);
    put("/proc/self/cgroup", "0::/../elsewhere\n");
    CHECK_EQ(weft__cgroup_cores(root), WEFT__NO_QUOTA);
}

Test(cores, version_1_in_a_container_beside_version_2) {
    put("/proc/self/cgroup", "0::/\n5:cpuset:/\n4:cpu,cpuacct:/box/one/job\n3:memory:/\n");
    put("/proc/self/mountinfo",
        V2_MOUNT "31 22 0:27 / /cpuset rw - cgroup cgroup rw,cpuset\n"
                 "32 22 0:28 /box/on /near rw - cgroup cgroup rw,cpu\n"
                 "33 22 0:28 /box/one /my\\040cpu rw - cgroup x rw,cpu,cpuacct\n");
    put("/sys/fs/cgroup/cpu.max", "100000 100000\n");
    put("/my cpu/job/cpu.cfs_quota_us", "-1\n");
    put("/my cpu/job/cpu.cfs_period_us", "100000\n");
    put("/my cpu/cpu.cfs_quota_us", "175000\n");
    put("/my cpu/cpu.cfs_period_us", "50000\n");
    CHECK_EQ(weft__cgroup_cores(root), 4);
}

Test(cores, damaged_lines_give_whole_results_or_none) {
    static const char *const samples[] = {V2_MOUNT, "3 2 0:2 /\\134 /c rw - cgroup x rw,cpu\n",
                                          "4:cpu,cpuacct:/box\n", "0::/a\n"};
    static const char damage[] = " :-,\\/07\n";
    struct rng rng = {1};
    for (int round = 0; round < 20000; round++) {
        const char *sample = samples[rng_below(&rng, 4)];
        char *line = strndup(sample, 1 + rng_below(&rng, 100));
        for (unsigned hits = rng_below(&rng, 4); hits; hits--)
            line[rng_below(&rng, (unsigned)strlen(line))] =
                damage[rng_below(&rng, sizeof damage - 1)];
        size_t length = strlen(line);
        struct weft__cgroup group =
            round % 2 ? weft__parse_cgroup(line) : weft__parse_cgroup_mount(line);
        if (group.version) CHECK_LE(strchr(group.path, '\0') - line, length);
        if (group.version && round % 2 == 0)
            CHECK_LE(strchr(group.mount_point, '\0') - line, length);
        free(line);
    }
}

Test(cores, the_affinity_mask_counts) {
    size_t cpu = (size_t)sched_getcpu();
    cpu_set_t *mask = CPU_ALLOC(cpu + 1);
    size_t size = CPU_ALLOC_SIZE(cpu + 1);
    CPU_ZERO_S(size, mask);
    CPU_SET_S(cpu, size, mask);
    CHECK_OK(sched_setaffinity(0, size, mask));
    CPU_FREE(mask);
    CHECK_EQ(weft__usable_cores(), 1);
}
