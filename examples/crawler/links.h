/* URLs, and finding them in HTML. */
#ifndef CRAWLER_LINKS_H
#define CRAWLER_LINKS_H

#include <stddef.h>

/* `link` as seen from `base`, which may be NULL, in one spelling and without its fragment. The
 * caller frees it. NULL unless it is an http or https URL on the host of `base`. */
char *url_resolve(const char *base, const char *link);

/* Calls `found` with each link that url_resolve accepts, and hands the URL over, until that returns
 * an error. Returns that error, or 0. */
int links_find(const char *url, const char *html, size_t size, int (*found)(char *url, void *arg),
               void *arg);

#endif
