#include "resolver.h"

#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

sem_t resolver_asked, resolver_may_answer, rival_may_win, rival_has_won;
static __typeof__(getaddrinfo) *next;
static __typeof__(accept4) *next_accept;

__attribute__((constructor)) static void start(void) {
    sem_init(&resolver_asked, 0, 0);
    sem_init(&resolver_may_answer, 0, 0);
    sem_init(&rival_may_win, 0, 0);
    sem_init(&rival_has_won, 0, 0);
    next_accept = (__typeof__(next_accept))dlsym(RTLD_NEXT, "accept4");
    next = (__typeof__(next))dlsym(RTLD_NEXT, "getaddrinfo");
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
    if (name && strcmp(name, "slow.test") == 0 && !(numeric.ai_flags & AI_NUMERICHOST)) {
        sem_post(&resolver_asked);
        while (sem_wait(&resolver_may_answer) != 0) continue;
        name = "127.0.0.2";
    }
    numeric.ai_flags = (numeric.ai_flags | AI_NUMERICHOST) & ~AI_ADDRCONFIG;
    return next(name, service, &numeric, found);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int accept4(int fd, __SOCKADDR_ARG address, socklen_t *size, int flags) {
    if (sem_trywait(&rival_may_win) == 0) {
        close(next_accept(fd, NULL, NULL, 0));
        sem_post(&rival_has_won);
    }
    return next_accept(fd, address, size, flags);
}
