/* A file system that is slow to answer. Some kernels make a ring's request on one inside the
 * submission itself, and the I/O thread would then serve nobody else. */
#include <linux/fuse.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/uio.h>
#include <unistd.h>

#include "scratch.h"
#include "support/child.h"
#include "support/run.h"

enum { BLOCK = 4096, FILE_NODE = 2, CANNOT_MOUNT = 77 };

TestSuite(slow_files, .init = enter_scratch, .fini = leave_scratch);

/* It has one file, under any name, and answers an open, read or write only when told to. */
static struct {
    int device;
    weft_semaphore asked, may_answer;
} server;

static void answer(const struct fuse_in_header *request, int error, const void *body, size_t size) {
    struct fuse_out_header header = {(uint32_t)(sizeof header + size), error, request->unique};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, size}};
    CHECK_EQ(writev(server.device, parts, 2), header.len);
}

#define ANSWER(request, type, ...) answer(request, 0, &(type){__VA_ARGS__}, sizeof(type))

static void serve_one(const struct fuse_in_header *request) {
    static const char zeroes[BLOCK];
    const struct fuse_attr file = {.ino = FILE_NODE, .size = BLOCK, .mode = S_IFREG | 0666};
    uint32_t kind = request->opcode;
    if (kind == FUSE_OPEN || kind == FUSE_READ || kind == FUSE_WRITE) {
        CHECK_OK(weft_semaphore_release(&server.asked));
        CHECK_OK(weft_semaphore_acquire(&server.may_answer));
    }
    if (kind == FUSE_INIT)
        ANSWER(request, struct fuse_init_out, .major = 7, .minor = 31, .max_write = BLOCK);
    else if (kind == FUSE_LOOKUP)
        ANSWER(request, struct fuse_entry_out, .nodeid = FILE_NODE, .entry_valid = 1000,
               .attr_valid = 1000, .attr = file);
    else if (kind == FUSE_GETATTR)
        ANSWER(request, struct fuse_attr_out, .attr_valid = 1000, .attr = file);
    else if (kind == FUSE_OPEN)
        ANSWER(request, struct fuse_open_out, .open_flags = FOPEN_DIRECT_IO);
    else if (kind == FUSE_READ)
        answer(request, 0, zeroes, sizeof zeroes);
    else if (kind == FUSE_WRITE)
        ANSWER(request, struct fuse_write_out, .size = BLOCK);
    else if (kind != FUSE_FORGET && kind != FUSE_BATCH_FORGET && kind != FUSE_INTERRUPT)
        answer(request, -ENOSYS, NULL, 0);
}

static void *serve(void *unused) {
    static uint64_t request[FUSE_MIN_READ_BUFFER];
    while (TEMP_FAILURE_RETRY(read(server.device, request, sizeof request)) > 0)
        serve_one((const struct fuse_in_header *)request);
    return unused;
}

static int use_slow_file(void *flags) {
    _Alignas(BLOCK) static char block[BLOCK];
    weft_file *file;
    CHECK_OK(weft_file_open(&file, "slow/file", *(int *)flags, 0));
    CHECK_EQ(weft_file_read(file, block, BLOCK, 0), BLOCK);
    CHECK_EQ(weft_file_write(file, block, BLOCK, 0), BLOCK);
    return weft_file_close(file);
}

static int work_beside_slow_calls(void *unused) {
    (void)unused;
    for (int round = 0; round < 2; round++) {
        int flags = O_RDWR | (round ? O_DIRECT : 0);
        weft_task *user = weft_spawn(use_slow_file, &flags);
        for (int call = 0; call < 3; call++) {
            CHECK_OK(weft_semaphore_acquire(&server.asked));
            CHECK_OK(weft_stat("/", &(struct stat){0})); /* which needs the I/O thread */
            CHECK_OK(weft_semaphore_release(&server.may_answer));
        }
        CHECK_OK(weft_join(user));
    }
    return 0;
}

/* The mount is in a namespace of its own, and so ends with this process. */
static int mount_and_work(void *unused) {
    char options[80];
    server.device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=%u,group_id=%u", server.device,
             getuid(), getgid());
    if (server.device < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("weft-test", "slow", "fuse", MS_NOSUID | MS_NODEV, options) < 0)
        return CANNOT_MOUNT;
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, serve, NULL));
    CHECK_OK(pthread_detach(thread));
    const weft_config config = {.workers = 2, .io = WEFT_IO_THREAD};
    return weft_run_with(&config, work_beside_slow_calls, unused);
}

Test(slow_files, never_block_the_io_thread) {
    CHECK_OK(mkdir("slow", 0700));
    struct child_outcome outcome = run_in_child(mount_and_work, NULL);
    if (outcome.exit_code == CANNOT_MOUNT) cr_skip_test("this process may not mount with FUSE");
    CHECK_THAT(outcome.exit_code == 0, "%s", outcome.output);
}
