/* Crawls one host, over HTTP and HTTPS, and prints a line for each page.
 *
 * Workers take URLs from a queue and put back those that a locked set has not seen. A semaphore
 * limits how many fetch at once, while the others parse. An event stops them all, when the queue is
 * done or on SIGINT or SIGTERM. A page may have 4 MiB. */
#include <curl/curl.h>
#include <getopt.h>
#include <libxml/parser.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <weft/weft.h>

#include "fetch.h"
#include "links.h"

#define USAGE                                                                                      \
    "usage: crawler URL [--workers N] [--fetches N] [--pages N] [--timeout MS] [--trust FILE]\n"

struct crawl {
    const char *start, *trusted;
    unsigned workers, fetches, most_pages, timeout_ms;

    weft_queue *urls; /* of strings that `seen` owns */
    weft_semaphore fetching;
    weft_event stop;
    _Atomic unsigned failures;

    weft_mutex lock;
    void *seen; /* a tree of tsearch(3) */
    unsigned seen_count;
};

static int compare(const void *a, const void *b) {
    return strcmp(a, b);
}

/* Queues a URL unless it is known or past the limit, and takes it over. The lock and the queue work
 * from tasks and from the pool's threads alike. */
static int discover(char *url, void *arg) {
    struct crawl *crawl = arg;
    int error = weft_mutex_lock(&crawl->lock);
    bool is_new = false;
    if (!error) {
        if (crawl->seen_count < crawl->most_pages) {
            char **entry = tsearch(url, &crawl->seen, compare);
            if (!entry) error = -ENOMEM;
            is_new = entry && *entry == url;
            crawl->seen_count += is_new;
        }
        weft_mutex_unlock(&crawl->lock);
    }
    if (is_new) return weft_queue_put(crawl->urls, &url);
    free(url);
    return error;
}

struct visit {
    struct crawl *crawl;
    const char *url;
    struct page page;
};

static int scan(void *arg) {
    const struct visit *visit = arg;
    return links_find(visit->url, visit->page.body, visit->page.size, discover, visit->crawl);
}

static int fetch_in_turn(struct fetcher *fetcher, struct visit *visit) {
    int error = weft_semaphore_acquire(&visit->crawl->fetching);
    if (error) return error;
    WEFT_TIMEOUT(WEFT_MS(visit->crawl->timeout_ms));
    error = fetch(fetcher, visit->url, &visit->page);
    weft_semaphore_release(&visit->crawl->fetching);
    return error;
}

/* A page that cannot be had is reported; only what should end the crawl is returned. */
static int visit_page(struct crawl *crawl, struct fetcher *fetcher, const char *url) {
    struct visit visit = {.crawl = crawl, .url = url};
    const struct page *page = &visit.page;
    int error = fetch_in_turn(fetcher, &visit);
    if (error == -ECANCELED) return error;
    if (error) {
        crawl->failures++;
        printf("failed %s: %s\n", url, error == -EIO ? page->failure : strerror(-error));
        return 0;
    }
    printf("%ld %s\n", page->status, url);
    if (page->redirect) {
        char *target = url_resolve(url, page->redirect);
        return target ? discover(target, crawl) : 0;
    }
    bool is_html = page->type && strncasecmp(page->type, "text/html", strlen("text/html")) == 0;
    /* A large page takes long to parse, and would hold a worker. */
    return page->status == 200 && is_html && page->size ? weft_blocking(scan, &visit) : 0;
}

static int work(void *arg) {
    struct crawl *crawl = arg;
    struct fetcher *fetcher = fetcher_new(crawl->trusted);
    int error = fetcher ? 0 : -ENOMEM;
    for (const char *url; !error && !(error = weft_queue_get(crawl->urls, &url));) {
        error = visit_page(crawl, fetcher, url);
        weft_queue_task_done(crawl->urls);
    }
    fetcher_free(fetcher);
    return error;
}

static int stop_when_done(void *arg) {
    struct crawl *crawl = arg;
    int error = weft_queue_join(crawl->urls);
    weft_event_set(&crawl->stop);
    return error;
}

static int stop_on_signal(void *arg) {
    struct crawl *crawl = arg;
    weft_signals *signals;
    int result = weft_signals_open(&signals, (const int[]){SIGINT, SIGTERM}, 2);
    if (result) return result;
    result = weft_signals_wait(signals);
    weft_event_set(&crawl->stop);
    weft_signals_close(signals);
    return result;
}

static int run(void *arg) {
    struct crawl *crawl = arg;
    WEFT_GROUP(group, 0);
    int error = weft_group_spawn(&group, stop_on_signal, crawl);
    if (!error) error = weft_group_spawn(&group, stop_when_done, crawl);
    for (unsigned i = 0; !error && i < crawl->workers; i++)
        error = weft_group_spawn(&group, work, crawl);
    if (error) return error;
    weft_event_wait(&crawl->stop); /* a child's failure ends this wait too */
    weft_group_cancel(&group);
    return weft_group_join(&group);
}

static bool parse_count(const char *text, unsigned *out) {
    char *end;
    long value = strtol(text, &end, 10);
    *out = (unsigned)value;
    return !*end && value >= 1 && value <= INT32_MAX;
}

static bool parse_options(int argc, char **argv, struct crawl *crawl) {
    static const struct option options[] = {
        {"workers", required_argument, NULL, 0}, {"fetches", required_argument, NULL, 1},
        {"pages", required_argument, NULL, 2},   {"timeout", required_argument, NULL, 3},
        {"trust", required_argument, NULL, 't'}, {0}};
    unsigned *counts[] = {&crawl->workers, &crawl->fetches, &crawl->most_pages, &crawl->timeout_ms};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 't')
            crawl->trusted = optarg;
        else if (option == '?' || !parse_count(optarg, counts[option]))
            return false;
    }
    crawl->start = argv[optind];
    return optind == argc - 1;
}

static int crawl_from_start(struct crawl *crawl) {
    char *start = url_resolve(NULL, crawl->start);
    if (!start) {
        fprintf(stderr, "\"%s\" is not an http or https URL\n", crawl->start);
        return 2;
    }
    int error = discover(start, crawl);
    if (!error) error = weft_run(run, crawl);
    if (error) fprintf(stderr, "the crawl failed: %s\n", strerror(-error));
    return error || crawl->failures ? 1 : 0;
}

int main(int argc, char **argv) {
    struct crawl crawl = {.workers = 8, .fetches = 4, .most_pages = 1000, .timeout_ms = 10000};
    if (!parse_options(argc, argv, &crawl)) {
        fputs(USAGE, stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGPIPE, SIG_IGN); /* libcurl's TLS may raise it */
    xmlInitParser();
    weft_semaphore_init(&crawl.fetching, crawl.fetches, crawl.fetches);
    crawl.urls = weft_queue_new(sizeof(char *), WEFT_UNBOUNDED);
    if (!crawl.urls || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        fputs("out of memory\n", stderr);
        return 1;
    }
    int status = crawl_from_start(&crawl);
    tdestroy(crawl.seen, free);
    weft_queue_free(crawl.urls);
    curl_global_cleanup();
    return status;
}
