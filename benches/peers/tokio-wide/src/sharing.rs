use crate::{join_all, per_operation, share, spawn_all};
use std::{sync::Arc, time::Instant};
use tokio::sync::{broadcast, watch, RwLock};
use tokio::task::yield_now;

pub async fn rwlock(scale: usize, write_every: usize) -> f64 {
    let lock = Arc::new(RwLock::new([0usize; 2]));
    let cost = share(100 * scale, 2_000_000, |id, turns| {
        let lock = lock.clone();
        async move {
            for i in 0..turns {
                if write_every != 0 && (id + i) % write_every == 0 {
                    let mut pair = lock.write().await;
                    pair[0] += 1;
                    pair[1] += 1;
                } else {
                    let pair = lock.read().await;
                    assert_eq!(pair[0], pair[1]);
                }
            }
        }
    })
    .await;
    assert!(write_every == 0 || lock.read().await[0] == 2_000_000 / write_every);
    cost
}

pub async fn snapshot(scale: usize) -> f64 {
    let (sender, receiver) = watch::channel(Box::new([0usize; 2]));
    let sender = Arc::new(sender);
    share(100 * scale, 5_000_000, |id, turns| {
        let (sender, receiver) = (sender.clone(), receiver.clone());
        async move {
            for i in 0..turns {
                if id == 0 && i % 100 == 0 {
                    sender.send_replace(Box::new([i, i]));
                }
                let pair = receiver.borrow();
                assert_eq!(pair[0], pair[1]);
            }
        }
    })
    .await
}

/// Gives the time for one message to reach one subscriber.
async fn publish<T>(scale: usize, wrap: fn(usize) -> T, number: fn(&T) -> usize) -> f64
where
    T: Clone + Send + 'static,
{
    let subscribers = 100 * scale;
    let messages = 1_000_000 / subscribers;
    let start = Instant::now();
    let (sender, _) = broadcast::channel(messages);
    let tasks = spawn_all(subscribers, |_| {
        let mut receiver = sender.subscribe();
        async move {
            let mut count = 0;
            while let Ok(message) = receiver.recv().await {
                assert_eq!(number(&message), count);
                count += 1;
            }
            assert_eq!(count, messages);
        }
    });
    for i in 0..messages {
        assert!(sender.send(wrap(i)).is_ok());
        if i % 16 == 0 {
            yield_now().await;
        }
    }
    drop(sender);
    join_all(tasks).await;
    per_operation(start, subscribers * messages)
}

pub async fn publish_small(scale: usize) -> f64 {
    publish(scale, |i| i, |i| *i).await
}

pub async fn publish_large(scale: usize) -> f64 {
    publish(scale, |i| Arc::new([i; 512]), |message| message[0]).await
}
