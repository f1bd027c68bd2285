/* HTTP and HTTPS for a task, by libcurl. */
#ifndef CRAWLER_FETCH_H
#define CRAWLER_FETCH_H

#include <stddef.h>

enum { LARGEST_PAGE = 4 * 1024 * 1024 };

/* For one task at a time. It keeps connections open from one page to the next. */
struct fetcher;

/* Valid until the next fetch. */
struct page {
    long status;
    const char *type;     /* or NULL */
    const char *redirect; /* or NULL */
    const char *body;
    size_t size;
    const char *failure; /* after -EIO */
};

/* `trusted` is a file of certificates, or NULL for the system's. NULL without memory. */
struct fetcher *fetcher_new(const char *trusted);
void fetcher_free(struct fetcher *fetcher);

/* Waits, as any call of weft does. 0, -EIO, -EFBIG or an error of weft_poll. */
int fetch(struct fetcher *fetcher, const char *url, struct page *page);

#endif
