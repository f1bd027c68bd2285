#include "net/resolver.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <netdb.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

#include "support/check.h"

enum { MADE_HERE = 1 << 30 };

static const char *answer = "";
static int failure, failure_errno;
static _Atomic int calls;
static weft_semaphore stuck;
static sem_t released;

__attribute__((constructor)) static void set_up(void) {
    sem_init(&released, 0, 0);
}

void resolver_answer(const char *addresses) {
    answer = addresses;
    failure = failure_errno = 0;
}

void resolver_fail(int status, int error) {
    failure = status;
    failure_errno = error;
}

void resolver_release(void) {
    sem_post(&released);
}

void resolver_await_stuck(void) {
    CHECK_OK(weft_semaphore_acquire(&stuck));
}

int resolver_calls(void) {
    return calls;
}

static struct addrinfo *list_of(const char *addresses) {
    addresses += strspn(addresses, " ");
    if (!*addresses) return NULL;
    struct {
        struct addrinfo info;
        weft_address address;
    } *entry = calloc(1, sizeof *entry);
    char *text = strndup(addresses, strcspn(addresses, " "));
    bool v6 = strchr(text, ':');
    weft_address *address = &entry->address;
    address->any.sa_family = v6 ? AF_INET6 : AF_INET;
    CHECK(inet_pton(address->any.sa_family, text,
                    v6 ? (void *)&address->v6.sin6_addr : &address->v4.sin_addr));
    entry->info = (struct addrinfo){.ai_flags = MADE_HERE,
                                    .ai_family = address->any.sa_family,
                                    .ai_addr = &address->any,
                                    .ai_addrlen = v6 ? sizeof address->v6 : sizeof address->v4,
                                    .ai_next = list_of(addresses + strlen(text))};
    free(text);
    return &entry->info;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **out) {
    calls++;
    if (strcmp(name, "localhost") == 0)
        return ((__typeof__(&getaddrinfo))dlsym(RTLD_NEXT, __func__))(name, service, hints, out);
    if (strcmp(name, "stuck.test") == 0) {
        weft_semaphore_release(&stuck);
        while (sem_wait(&released) < 0) continue;
        *out = list_of("127.0.0.1");
        return 0;
    }
    if (strcmp(name, "mock.test") != 0) return EAI_NONAME;
    if (!failure) *out = list_of(answer);
    errno = failure_errno;
    return failure;
}

void freeaddrinfo(struct addrinfo *list) {
    if (list->ai_flags != MADE_HERE) {
        ((__typeof__(&freeaddrinfo))dlsym(RTLD_NEXT, __func__))(list);
        return;
    }
    for (struct addrinfo *next; list; list = next) {
        next = list->ai_next;
        free(list);
    }
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
