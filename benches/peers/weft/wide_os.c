#include "wide.h"

#include <time.h>
#include <unistd.h>

struct udp_server {
    weft_udp *socket;
    long trips;
};

static int echo_datagrams(void *arg) {
    struct udp_server *server = arg;
    char buffer[64];
    weft_datagram datagram = {.data = buffer, .capacity = sizeof buffer};
    for (long i = 0; i < server->trips; i++) {
        MUST(weft_udp_receive(server->socket, &datagram));
        MUST(weft_udp_send(server->socket, &datagram));
    }
    return 0;
}

static void ask_by_udp(long id, long trips) {
    (void)id;
    struct udp_server server = {.trips = trips};
    weft_udp *client;
    char address[WEFT_ADDRESS_SIZE], message[64] = {0}, reply[64];
    MUST(weft_udp_bind(&server.socket, "127.0.0.1:0"));
    MUST(weft_udp_address(server.socket, address, sizeof address));
    MUST(weft_udp_connect(&client, address));
    weft_task *echo = weft_spawn(echo_datagrams, &server);
    weft_datagram out = {.data = message, .size = sizeof message};
    weft_datagram in = {.data = reply, .capacity = sizeof reply};
    for (long i = 0; i < trips; i++) {
        message[0] = (char)i;
        MUST(weft_udp_send(client, &out));
        MUST(weft_udp_receive(client, &in));
        CHECK(in.size == sizeof message && memcmp(message, reply, in.size) == 0);
    }
    MUST(weft_join(echo));
    weft_udp_close(client);
    weft_udp_close(server.socket);
}

static double udp(void) {
    return share(10 * scale, 20000, ask_by_udp);
}

enum { PAGES = 4096, PAGE_WORDS = 512, UNCACHED_READS = 25600 };
static weft_file *data;

static void read_pages(long id, long reads) {
    uint64_t random = (uint64_t)id + 1;
    _Alignas(4096) uint64_t page[PAGE_WORDS];
    for (long i = 0; i < reads; i++) {
        random = xorshift(random);
        int64_t offset = (int64_t)(random % PAGES * sizeof page);
        CHECK(weft_file_read(data, page, sizeof page, offset) == sizeof page);
        CHECK(page[0] == random % PAGES);
    }
}

static void write_pages(long id, long writes) {
    uint64_t random = (uint64_t)id + 1, page[PAGE_WORDS] = {0};
    for (long i = 0; i < writes; i++) {
        random = xorshift(random);
        page[0] = random % PAGES;
        CHECK(weft_file_write(data, page, sizeof page, (int64_t)(page[0] * sizeof page)) ==
              sizeof page);
    }
}

static int file_of_pages(void) {
    int fd = scratch_file();
    for (uint64_t page[PAGE_WORDS] = {0}; page[0] < PAGES; page[0]++) {
        CHECK(write(fd, page, sizeof page) == sizeof page);
    }
    return fd;
}

static double use_pages(long total, void (*body)(long id, long operations)) {
    MUST(weft_file_from_fd(&data, file_of_pages()));
    double cost = share(16 * scale, total, body);
    MUST(weft_file_close(data));
    return cost;
}

static double file(void) {
    return use_pages(48000, read_pages);
}

static double file_write(void) {
    return use_pages(32000, write_pages);
}

static double file_uncached(void) {
    int fd = file_of_pages();
    CHECK(fsync(fd) == 0 && fcntl(fd, F_SETFL, O_DIRECT) == 0);
    MUST(weft_file_from_fd(&data, fd));
    clock_t start = clock();
    share(256 * scale, UNCACHED_READS, read_pages);
    double cost = (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC / UNCACHED_READS;
    MUST(weft_file_close(data));
    return cost;
}

static void stat_often(long id, long times) {
    (void)id;
    struct stat status;
    for (long i = 0; i < times; i++) CHECK(weft_stat(".", &status) == 0 && S_ISDIR(status.st_mode));
}

static double stat_alone(void) {
    return share(scale, 10000, stat_often);
}

static void run_children(long id, long children) {
    (void)id;
    for (long i = 0; i < children; i++) {
        weft_process *child;
        MUST(weft_process_start(&child, (const char *[]){"/bin/true", NULL}, NULL));
        CHECK(weft_process_wait(child) == 0);
        weft_process_close(child);
    }
}

static double process(void) {
    return share(4 * scale, 200, run_children);
}

const struct workload os_workloads[] = {
    {"udp", udp},
    {"file", file},
    {"file-write", file_write},
    {"stat", stat_alone},
    {"process", process},
    {"file-uncached", file_uncached},
    {0},
};
