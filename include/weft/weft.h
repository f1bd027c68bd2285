/** @file
 * All of weft but <weft/tls.h> and <weft/intercept.h>. <weft/common.h> gives the conventions. */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <weft/address.h>
#include <weft/barrier.h>
#include <weft/blocking.h>
#include <weft/broadcast.h>
#include <weft/callback.h>
#include <weft/common.h>
#include <weft/cond.h>
#include <weft/dump.h>
#include <weft/event.h>
#include <weft/file.h>
#include <weft/future.h>
#include <weft/group.h>
#include <weft/interpose.h>
#include <weft/interval.h>
#include <weft/limiter.h>
#include <weft/log.h>
#include <weft/metrics.h>
#include <weft/mutex.h>
#include <weft/net.h>
#include <weft/once.h>
#include <weft/parallel.h>
#include <weft/pool.h>
#include <weft/process.h>
#include <weft/protocol.h>
#include <weft/queue.h>
#include <weft/runtime.h>
#include <weft/rwlock.h>
#include <weft/select.h>
#include <weft/semaphore.h>
#include <weft/signal.h>
#include <weft/snapshot.h>
#include <weft/stream.h>
#include <weft/task.h>
#include <weft/time.h>
#include <weft/trace.h>
#include <weft/udp.h>
#include <weft/version.h>

#endif
