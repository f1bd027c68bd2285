/* Comes before every file of the model, and points its calls to the host at the engine. */
#ifndef WEFT_MODEL_RENAMES_H
#define WEFT_MODEL_RENAMES_H

#include "base/compiler.h"

/* The sanitizer's calls are here, but not the sanitizer. */
#undef WEFT__TSAN
#define WEFT__TSAN 0

/* A switch of threads swaps this section. A variable that other threads point to needs an address
 * of its own, so the function that holds it gives way to the engine's. */
#define _Thread_local __attribute__((section("model_locals")))
#pragma weak weft__thread_task

/* heap.c */
#define aligned_alloc model_aligned_alloc
#define calloc model_calloc
#define free model_free
#define madvise model_madvise
#define malloc model_malloc
#define memcpy model_memcpy
#define munmap model_munmap
#define realloc model_realloc
#define strdup model_strdup

/* host.c */
#define clock_gettime model_clock_gettime
#define getenv model_getenv
#define gettid model_gettid
#define pthread_detach model_pthread_detach
#define pthread_join model_pthread_join
#define pthread_mutex_lock model_pthread_mutex_lock
#define pthread_mutex_trylock model_pthread_mutex_trylock
#define pthread_mutex_unlock model_pthread_mutex_unlock
#define pthread_sigmask model_pthread_sigmask

/* kernel.c */
#define close model_close
#define epoll_create1 model_epoll_create1
#define epoll_ctl model_epoll_ctl
#define epoll_wait model_epoll_wait
#define eventfd model_eventfd
#define eventfd_write model_eventfd_write
#define poll model_poll
#define pthread_getspecific model_pthread_getspecific
#define pthread_setspecific model_pthread_setspecific
#define recv model_recv
#define send model_send
#define shutdown model_shutdown
#define syscall model_syscall

#endif
