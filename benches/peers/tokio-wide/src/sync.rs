use crate::{join_all, per_operation, share, spawn_all};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{future::poll_fn, sync::Arc, task::Poll, time::Instant};
use tokio::sync::{mpsc, oneshot, watch, Barrier, Mutex, Notify, Semaphore};
use tokio::{spawn, task::yield_now};

pub async fn ring(scale: usize) -> f64 {
    let size = 10_000 * scale;
    let (first, mut last) = mpsc::channel(1);
    for _ in 0..size {
        let (to, next) = mpsc::channel(1);
        let mut from = std::mem::replace(&mut last, next);
        spawn(async move {
            while let Some(token) = from.recv().await {
                to.send(token + 1).await.unwrap()
            }
        });
    }
    let mut start = Instant::now();
    for lap in 0..=1_000_000 / size {
        first.send(0usize).await.unwrap();
        assert_eq!(last.recv().await, Some(size));
        if lap == 0 {
            start = Instant::now()
        }
    }
    per_operation(start, 1_000_000 / size * size)
}

/// Tokio's own channels have one receiver, and its guide sends users to async-channel.
pub async fn many_to_many(scale: usize) -> f64 {
    static BALANCE: AtomicUsize = AtomicUsize::new(0);
    let ends = async_channel::bounded(128);
    let cost = share(200 * scale, 2_000_000, |id, items| {
        let (sender, receiver) = ends.clone();
        async move {
            let mut sum = 0usize;
            for i in 0..items {
                if id % 2 == 0 {
                    sender.send(id + i).await.unwrap();
                    sum += id + i;
                } else {
                    sum = sum.wrapping_sub(receiver.recv().await.unwrap());
                }
            }
            BALANCE.fetch_add(sum, SeqCst);
        }
    })
    .await;
    assert_eq!(BALANCE.load(SeqCst), 0);
    2.0 * cost
}

pub async fn big_items(scale: usize) -> f64 {
    let (producers, start) = (10 * scale, Instant::now());
    let (each, (sender, mut receiver)) = (500_000 / producers, mpsc::channel(128));
    let tasks = spawn_all(producers, |_| {
        let sender = sender.clone();
        async move {
            let mut item = [0usize; 128];
            for i in 0..each {
                (item[0], item[127]) = (i, i);
                assert!(sender.send(item).await.is_ok());
            }
        }
    });
    for _ in 0..each * producers {
        let item = receiver.recv().await.unwrap();
        assert_eq!(item[0], item[127]);
    }
    join_all(tasks).await;
    per_operation(start, each * producers)
}

/// Polls the arms in turn from a moving start, as `select!` does for a fixed number of them.
pub async fn select(scale: usize, arms: usize, total: usize) -> f64 {
    share(scale, total, |_, items| async move {
        let mut queues = Vec::new();
        for _ in 0..arms {
            let (sender, receiver) = mpsc::channel(1);
            queues.push(receiver);
            spawn(async move {
                for i in 0..items / arms {
                    sender.send(i).await.unwrap()
                }
            });
        }
        let mut next = vec![0; arms];
        for turn in 0..items / arms * arms {
            let (arm, item) = poll_fn(|context| {
                for arm in (turn..turn + arms).map(|i| i % arms) {
                    if let Poll::Ready(Some(item)) = queues[arm].poll_recv(context) {
                        return Poll::Ready((arm, item));
                    }
                }
                Poll::Pending
            })
            .await;
            assert_eq!(item, next[arm]);
            next[arm] += 1;
        }
    })
    .await
}

pub async fn lock(scale: usize) -> f64 {
    share(scale, 5_000_000, |_, locks| async move {
        let count = Mutex::new(0);
        for _ in 0..locks {
            *count.lock().await += 1
        }
        assert_eq!(count.into_inner(), locks);
    })
    .await
}

pub async fn semaphore(scale: usize) -> f64 {
    static PERMITS: Semaphore = Semaphore::const_new(10);
    static INSIDE: AtomicUsize = AtomicUsize::new(0);
    share(1000 * scale, 500_000, |_, turns| async move {
        for _ in 0..turns {
            let _permit = PERMITS.acquire().await.unwrap();
            assert!(INSIDE.fetch_add(1, SeqCst) < 10);
            yield_now().await;
            INSIDE.fetch_sub(1, SeqCst);
        }
    })
    .await
}

pub async fn barrier(scale: usize) -> f64 {
    static LEADERS: AtomicUsize = AtomicUsize::new(0);
    let parties = 100 * scale;
    let barrier = Arc::new(Barrier::new(parties));
    let cost = share(parties, 500_000, |_, rounds| {
        let barrier = barrier.clone();
        async move {
            for _ in 0..rounds {
                if barrier.wait().await.is_leader() {
                    LEADERS.fetch_add(1, SeqCst);
                }
            }
        }
    })
    .await;
    assert_eq!(LEADERS.load(SeqCst), 500_000 / parties);
    cost
}

pub async fn future(scale: usize) -> f64 {
    share(100 * scale, 500_000, |_, calls| async move {
        for i in 0..calls {
            let (reply, answer) = oneshot::channel();
            spawn(async move { reply.send(i).unwrap() });
            assert_eq!(answer.await.unwrap(), i);
        }
    })
    .await
}

pub async fn broadcast(scale: usize) -> f64 {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    static READY: Notify = Notify::const_new();
    let (size, rounds) = (10_000 * scale, 50 / scale);
    let (gate, watcher) = watch::channel(0);
    let tasks = spawn_all(size, |_| {
        let mut watcher = watcher.clone();
        async move {
            for round in 0..=rounds {
                if (ARRIVED.fetch_add(1, SeqCst) + 1) % size == 0 {
                    READY.notify_one()
                }
                watcher.changed().await.unwrap();
                assert_eq!(*watcher.borrow(), round);
            }
        }
    });
    READY.notified().await;
    let start = Instant::now();
    for round in 0..rounds {
        gate.send(round).unwrap();
        READY.notified().await;
    }
    let cost = per_operation(start, size * rounds);
    gate.send(rounds).unwrap();
    join_all(tasks).await;
    cost
}
