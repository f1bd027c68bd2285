#include "net/inherited.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/list.h"
#include "net/address.h"
#include "net/socket.h"

#define SYSTEMD_PREFIX "systemd:"

enum { SYSTEMD_FIRST_FD = 3 };

struct passed {
    struct weft__link link;
    int fd;
    enum weft__inherited_role role;
    char name[]; /* the address; from systemd, what follows the prefix */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_loaded;
static struct weft__link *untaken;

static struct passed *passed_of(struct weft__link *link) {
    return WEFT__CONTAINER_OF(link, struct passed, link);
}

static bool add(int fd, enum weft__inherited_role role, const char *name, size_t size) {
    struct passed *passed = calloc(1, sizeof *passed + size + 1);
    if (!passed) return false;
    passed->fd = fd;
    passed->role = role;
    memcpy(passed->name, name, size);
    weft__list_append(&untaken, &passed->link);
    return true;
}

static int take(struct passed *passed) {
    int fd = passed->fd;
    weft__list_remove(&untaken, &passed->link);
    free(passed);
    return fd;
}

static long number_in(const char *variable) {
    const char *text = secure_getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

static bool load_from_systemd(void) {
    if (number_in("LISTEN_PID") != getpid()) return true;
    const char *names = secure_getenv("LISTEN_FDNAMES");
    if (!names) names = "";
    long count = WEFT__MIN(number_in("LISTEN_FDS"), sysconf(_SC_OPEN_MAX));
    for (int i = 0; i < count; i++) {
        int fd = SYSTEMD_FIRST_FD + i;
        size_t size = strcspn(names, ":");
        bool listens = weft__socket_get(fd, SO_ACCEPTCONN) == 1;
        if (listens && !add(fd, WEFT__INHERITED_SYSTEMD, names, size)) return false;
        names += size + (names[size] == ':');
    }
    return true;
}

static bool is_socket_with(long fd, unsigned long long inode) {
    struct stat status;
    return fd >= 0 && fd <= INT_MAX && fstat((int)fd, &status) == 0 && S_ISSOCK(status.st_mode) &&
           status.st_ino == inode;
}

static bool load_from_predecessor(void) {
    const char *line = secure_getenv(WEFT__HAND_OVER_VARIABLE);
    while (line && *line) {
        char *at;
        long fd = strtol(line, &at, 10);
        unsigned long long inode = strtoull(at, &at, 10);
        if (at[0] != ' ' || !at[1] || at[2] != ' ') return true;
        const char *name = at + 3;
        size_t size = strcspn(name, "\n");
        if (is_socket_with(fd, inode) && !add((int)fd, (unsigned char)at[1], name, size))
            return false;
        line = name + size + (name[size] == '\n');
    }
    return true;
}

/* With the lock held. */
static int load(void) {
    if (is_loaded) return 0;
    is_loaded = load_from_predecessor() && load_from_systemd();
    while (!is_loaded && untaken) take(passed_of(untaken));
    return is_loaded ? 0 : -ENOMEM;
}

/* "systemd:80" is port 80 of a host of that name. */
bool weft__address_is_systemd(const char *address) {
    if (strncasecmp(address, SYSTEMD_PREFIX, strlen(SYSTEMD_PREFIX)) != 0) return false;
    const char *name = address + strlen(SYSTEMD_PREFIX);
    return !*name || name[strspn(name, "0123456789")];
}

static bool is_for(const struct passed *passed, const char *address) {
    if (passed->role == WEFT__INHERITED_READY) return false;
    if (passed->role != WEFT__INHERITED_SYSTEMD) return strcmp(passed->name, address) == 0;
    if (!weft__address_is_systemd(address)) return false;
    const char *name = address + strlen(SYSTEMD_PREFIX);
    return !*name || strcmp(passed->name, name) == 0;
}

int weft__inherited_take(const char *address, enum weft__inherited_role *role) {
    pthread_mutex_lock(&lock);
    int result = load();
    if (!result) result = -ENOENT;
    for (struct weft__link *at = untaken; at; at = weft__list_next(untaken, at)) {
        if (!is_for(passed_of(at), address)) continue;
        *role = passed_of(at)->role;
        result = take(passed_of(at));
        break;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

bool weft__predecessor_is_waiting(void) {
    bool waits = false;
    pthread_mutex_lock(&lock);
    for (struct weft__link *at = untaken; at; at = weft__list_next(untaken, at))
        waits |= passed_of(at)->role == WEFT__INHERITED_READY;
    pthread_mutex_unlock(&lock);
    return waits;
}

int weft__notify_manager(const char *message) {
    const char *path = secure_getenv("NOTIFY_SOCKET");
    if (!path || !*path) return 0;
    char text[WEFT_ADDRESS_SIZE];
    snprintf(text, sizeof text, "unix:%s", path);
    struct weft__endpoint manager;
    int error = weft__address_parse(text, &manager);
    if (error) return error;
    int fd = weft__socket_open(AF_UNIX, SOCK_DGRAM);
    if (fd < 0) return fd;
    const weft_address *to = &manager.address;
    if (sendto(fd, message, strlen(message), MSG_NOSIGNAL, &to->any, to->size) < 0) error = -errno;
    close(fd);
    return error;
}

/* A listener that nobody took would leave its clients waiting in the backlog for ever. */
static void release_predecessor(void) {
    for (struct weft__link *at = untaken, *next; at; at = next) {
        next = weft__list_next(untaken, at);
        struct passed *passed = passed_of(at);
        if (passed->role == WEFT__INHERITED_SYSTEMD) continue;
        /* It fails only if the predecessor is gone. */
        if (passed->role == WEFT__INHERITED_READY) send(passed->fd, "", 1, MSG_NOSIGNAL);
        close(take(passed));
    }
}

int weft_notify_ready(void) {
    pthread_mutex_lock(&lock);
    int error = load();
    pthread_mutex_unlock(&lock);
    if (error) return error;
    /* A predecessor tells the manager itself, which as yet listens to no other process. */
    if (!weft__predecessor_is_waiting()) return weft__notify_manager("READY=1");
    pthread_mutex_lock(&lock);
    release_predecessor();
    pthread_mutex_unlock(&lock);
    return 0;
}
