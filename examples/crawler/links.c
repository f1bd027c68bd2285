#include "links.h"

#include <ctype.h>
#include <curl/curl.h>
#include <libxml/HTMLparser.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n\f"

/* Hosts differ in no more than case, so this also spells the URL's in lower case. */
static char *take_host(CURLU *url) {
    char *host = NULL;
    if (curl_url_get(url, CURLUPART_HOST, &host, 0) != CURLUE_OK) return NULL;
    for (char *c = host; *c; c++) *c = (char)tolower((unsigned char)*c);
    curl_url_set(url, CURLUPART_HOST, host, 0);
    return host;
}

static bool follow(CURLU *url, const char *link) {
    link += strspn(link, SPACES);
    size_t size = strcspn(link, "#");
    while (size && strchr(SPACES, link[size - 1])) size--;
    if (size == 0) return true;
    /* libcurl would take "mailto:x" for a relative path. */
    size_t scheme = strcspn(link, ":/?#");
    if (link[scheme] == ':' && strncmp(link + scheme, "://", 3) != 0) return false;
    char *clean = strndup(link, size);
    bool valid = clean && curl_url_set(url, CURLUPART_URL, clean,
                                       CURLU_ALLOW_SPACE | CURLU_URLENCODE) == CURLUE_OK;
    free(clean);
    return valid;
}

char *url_resolve(const char *base, const char *link) {
    CURLU *url = curl_url();
    if (!url) return NULL;
    char *home = base && follow(url, base) ? take_host(url) : NULL;
    char *host = follow(url, link) ? take_host(url) : NULL;
    char *text = NULL;
    if (host && (!base || (home && strcmp(host, home) == 0)))
        curl_url_get(url, CURLUPART_URL, &text, CURLU_NO_DEFAULT_PORT);
    bool is_web = text && (strncmp(text, "http://", 7) == 0 || strncmp(text, "https://", 8) == 0);
    char *result = is_web ? strdup(text) : NULL;
    curl_free(text);
    curl_free(host);
    curl_free(home);
    curl_url_cleanup(url);
    return result;
}

static xmlNode *next_in_document(xmlNode *node) {
    if (node->type == XML_ELEMENT_NODE && node->children) return node->children;
    while (node && !node->next) node = node->parent;
    return node ? node->next : NULL;
}

int links_find(const char *url, const char *html, size_t size, int (*found)(char *url, void *arg),
               void *arg) {
    htmlDocPtr document = htmlReadMemory(html, (int)size, url, NULL,
                                         HTML_PARSE_RECOVER | HTML_PARSE_NOERROR |
                                             HTML_PARSE_NOWARNING | HTML_PARSE_NONET);
    char *base = NULL;
    int error = 0;
    for (xmlNode *node = xmlDocGetRootElement(document); node && !error;
         node = next_in_document(node)) {
        bool is_base = !base && xmlStrEqual(node->name, BAD_CAST "base");
        if (!is_base && !xmlStrEqual(node->name, BAD_CAST "a")) continue;
        xmlChar *href = xmlGetProp(node, BAD_CAST "href");
        char *link = href ? url_resolve(base ? base : url, (const char *)href) : NULL;
        xmlFree(href);
        if (is_base)
            base = link;
        else if (link)
            error = found(link, arg);
    }
    free(base);
    xmlFreeDoc(document);
    return error;
}
