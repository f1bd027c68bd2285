/* An intrusive ring whose head is one pointer, NULL when empty, so all zero is a valid list. */
#ifndef WEFT_BASE_LIST_H
#define WEFT_BASE_LIST_H

#include <stddef.h>

struct weft__link {
    struct weft__link *prev, *next;
};

static inline void weft__list_append(struct weft__link **head, struct weft__link *link) {
    struct weft__link *first = *head;
    if (!first) {
        *head = link->prev = link->next = link;
        return;
    }
    link->prev = first->prev;
    link->next = first;
    first->prev->next = link;
    first->prev = link;
}

static inline void weft__list_prepend(struct weft__link **head, struct weft__link *link) {
    weft__list_append(head, link);
    *head = link;
}

static inline void weft__list_remove(struct weft__link **head, struct weft__link *link) {
    if (link->next == link) {
        *head = NULL;
        return;
    }
    link->prev->next = link->next;
    link->next->prev = link->prev;
    if (*head == link) *head = link->next;
}

/* Moves all of `from` to the end of `head`. */
static inline void weft__list_splice(struct weft__link **head, struct weft__link **from) {
    struct weft__link *first = *head;
    struct weft__link *moved = *from;
    *from = NULL;
    if (!first) *head = moved;
    if (!first || !moved) return;
    struct weft__link *last = moved->prev;
    first->prev->next = moved;
    moved->prev = first->prev;
    last->next = first;
    first->prev = last;
}

/* The link after `link`, or NULL at the end. */
static inline struct weft__link *weft__list_next(const struct weft__link *head,
                                                 const struct weft__link *link) {
    return link->next == head ? NULL : link->next;
}

#endif
