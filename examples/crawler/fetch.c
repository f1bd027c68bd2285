/* A library with an event interface needs no thread. libcurl says which sockets to watch and when
 * to call back; weft_poll does the waiting; libcurl is told what happened. No wait occurs inside
 * libcurl, so it does not matter on which worker the task goes on. */
#include "fetch.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

/* One transfer has the resolver's socket, or one for each family that it races. */
enum { MOST_SOCKETS = 8 };

struct fetcher {
    CURLM *multi;
    CURL *easy;
    struct pollfd sockets[MOST_SOCKETS];
    nfds_t socket_count;
    int64_t due;
    char *body;
    size_t size, capacity;
    int refusal; /* why on_bytes ended the transfer */
    char failure[CURL_ERROR_SIZE];
};

static int on_socket(CURL *easy, curl_socket_t fd, int what, void *arg, void *unused) {
    (void)easy, (void)unused;
    struct fetcher *fetcher = arg;
    nfds_t i = 0;
    while (i < fetcher->socket_count && fetcher->sockets[i].fd != fd) i++;
    if (i < fetcher->socket_count) fetcher->sockets[i] = fetcher->sockets[--fetcher->socket_count];
    if (what == CURL_POLL_REMOVE) return 0;
    if (fetcher->socket_count == MOST_SOCKETS) return -1;
    int events = (what & CURL_POLL_IN ? POLLIN : 0) | (what & CURL_POLL_OUT ? POLLOUT : 0);
    fetcher->sockets[fetcher->socket_count++] = (struct pollfd){.fd = fd, .events = (short)events};
    return 0;
}

static int on_timer(CURLM *multi, long milliseconds, void *arg) {
    (void)multi;
    struct fetcher *fetcher = arg;
    fetcher->due = milliseconds < 0 ? WEFT_FOREVER : weft_now() + WEFT_MS(milliseconds);
    return 0;
}

static size_t on_bytes(char *bytes, size_t one, size_t size, void *arg) {
    (void)one;
    struct fetcher *fetcher = arg;
    if (size == 0) return 0;
    size_t needed = fetcher->size + size;
    if (needed > LARGEST_PAGE) {
        fetcher->refusal = -EFBIG;
        return 0;
    }
    if (needed > fetcher->capacity) {
        char *grown = realloc(fetcher->body, 2 * needed);
        if (!grown) {
            fetcher->refusal = -ENOMEM;
            return 0;
        }
        fetcher->body = grown;
        fetcher->capacity = 2 * needed;
    }
    memcpy(fetcher->body + fetcher->size, bytes, size);
    fetcher->size = needed;
    return size;
}

struct fetcher *fetcher_new(const char *trusted) {
    struct fetcher *fetcher = malloc(sizeof *fetcher);
    if (!fetcher) return NULL;
    *fetcher =
        (struct fetcher){.multi = curl_multi_init(), .easy = curl_easy_init(), .due = WEFT_FOREVER};
    if (!fetcher->multi || !fetcher->easy ||
        (trusted && curl_easy_setopt(fetcher->easy, CURLOPT_CAINFO, trusted) != CURLE_OK)) {
        fetcher_free(fetcher);
        return NULL;
    }
    curl_multi_setopt(fetcher->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(fetcher->multi, CURLMOPT_SOCKETDATA, fetcher);
    curl_multi_setopt(fetcher->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(fetcher->multi, CURLMOPT_TIMERDATA, fetcher);
    curl_easy_setopt(fetcher->easy, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(fetcher->easy, CURLOPT_WRITEDATA, fetcher);
    curl_easy_setopt(fetcher->easy, CURLOPT_ERRORBUFFER, fetcher->failure);
    curl_easy_setopt(fetcher->easy, CURLOPT_MAXFILESIZE, (long)LARGEST_PAGE);
    curl_easy_setopt(fetcher->easy, CURLOPT_USERAGENT, "weft-crawler");
    curl_easy_setopt(fetcher->easy, CURLOPT_NOSIGNAL, 1L);
    return fetcher;
}

void fetcher_free(struct fetcher *fetcher) {
    if (!fetcher) return;
    curl_easy_cleanup(fetcher->easy);
    curl_multi_cleanup(fetcher->multi);
    free(fetcher->body);
    free(fetcher);
}

/* How many sockets are ready, or 0 if libcurl's time came first. */
static int wait_for_sockets(struct fetcher *fetcher) {
    weft_scope outer = weft_deadline(fetcher->due);
    int ready = weft_poll(fetcher->sockets, fetcher->socket_count);
    weft_restore(&outer);
    return ready == -ETIMEDOUT ? weft_check() : ready;
}

static int transfer(struct fetcher *fetcher, struct page *page) {
    for (int running = 1; running;) {
        int ready = wait_for_sockets(fetcher);
        if (ready < 0) return ready;
        /* One socket at a time, since libcurl may change the list. */
        curl_socket_t fd = CURL_SOCKET_TIMEOUT;
        for (nfds_t i = 0; ready && i < fetcher->socket_count; i++)
            if (fetcher->sockets[i].revents) fd = fetcher->sockets[i].fd;
        if (!ready) fetcher->due = WEFT_FOREVER;
        CURLMcode code = curl_multi_socket_action(fetcher->multi, fd, 0, &running);
        if (code != CURLM_OK) {
            page->failure = curl_multi_strerror(code);
            return -EIO;
        }
    }
    int left;
    CURLcode code = curl_multi_info_read(fetcher->multi, &left)->data.result;
    if (code == CURLE_OK) return 0;
    if (code == CURLE_FILESIZE_EXCEEDED) return -EFBIG;
    page->failure = fetcher->failure[0] ? fetcher->failure : curl_easy_strerror(code);
    return fetcher->refusal ? fetcher->refusal : -EIO;
}

int fetch(struct fetcher *fetcher, const char *url, struct page *page) {
    *page = (struct page){0};
    fetcher->size = 0;
    fetcher->refusal = 0;
    if (curl_easy_setopt(fetcher->easy, CURLOPT_URL, url) != CURLE_OK ||
        curl_multi_add_handle(fetcher->multi, fetcher->easy) != CURLM_OK)
        return -ENOMEM;
    int error = transfer(fetcher, page);
    curl_multi_remove_handle(fetcher->multi, fetcher->easy);
    curl_easy_getinfo(fetcher->easy, CURLINFO_RESPONSE_CODE, &page->status);
    curl_easy_getinfo(fetcher->easy, CURLINFO_CONTENT_TYPE, &page->type);
    curl_easy_getinfo(fetcher->easy, CURLINFO_REDIRECT_URL, &page->redirect);
    page->body = fetcher->body;
    page->size = fetcher->size;
    return error;
}
