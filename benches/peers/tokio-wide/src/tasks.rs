use crate::{per_operation, share, spawn_all, xorshift};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{future::Future, pin::Pin};
use tokio::spawn;
use tokio::sync::{mpsc, Notify};
use tokio::task::{spawn_blocking, JoinSet};
use tokio::time::{sleep, sleep_until, timeout};

static COUNT: AtomicUsize = AtomicUsize::new(0);
static ALL_COUNTED: Notify = Notify::const_new();

fn count_one_of(size: usize) {
    if (COUNT.fetch_add(1, SeqCst) + 1) % size == 0 {
        ALL_COUNTED.notify_one()
    }
}

pub async fn group(scale: usize) -> f64 {
    let (size, start) = (1000 * scale, Instant::now());
    for _ in 0..500_000 / size {
        let (mut children, mut sum) = (JoinSet::new(), 0);
        for _ in 0..size {
            children.spawn(async { 1 });
        }
        while let Some(result) = children.join_next().await {
            sum += result.unwrap()
        }
        assert_eq!(sum, size);
    }
    per_operation(start, 500_000 / size * size)
}

pub async fn cancel(scale: usize) -> f64 {
    let (size, rounds, mut cost) = (10_000 * scale, (10 / scale).max(1), 0.0);
    for _ in 0..rounds {
        let tasks = spawn_all(size, |_| async move {
            count_one_of(size);
            sleep(Duration::from_secs(3600)).await
        });
        ALL_COUNTED.notified().await;
        let start = Instant::now();
        tasks.iter().for_each(|task| task.abort());
        for task in tasks {
            assert!(task.await.unwrap_err().is_cancelled())
        }
        cost += per_operation(start, size * rounds);
    }
    cost
}

async fn timed_get(queue: &mut mpsc::Receiver<usize>) -> usize {
    timeout(Duration::from_secs(10), queue.recv())
        .await
        .unwrap()
        .unwrap()
}

pub async fn timeout_park(scale: usize) -> f64 {
    share(100 * scale, 300_000, |_, trips| async move {
        let ((ping, mut pings), (pong, mut pongs)) = (mpsc::channel(1), mpsc::channel(1));
        spawn(async move {
            for _ in 0..trips {
                pong.send(timed_get(&mut pings).await + 1).await.unwrap()
            }
        });
        for i in 0..trips {
            ping.send(i).await.unwrap();
            assert_eq!(timed_get(&mut pongs).await, i + 1);
        }
    })
    .await
}

pub fn cpu_time() -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    assert_eq!(
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) },
        0
    );
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

pub async fn timers(scale: usize) -> f64 {
    let (count, start) = (1_000_000 * scale, cpu_time());
    for i in 0..count as u64 {
        spawn(async move {
            let due = Instant::now() + Duration::from_micros(100_000 + i % 100_000);
            sleep_until(due.into()).await;
            assert!(Instant::now() >= due);
            count_one_of(count);
        });
    }
    ALL_COUNTED.notified().await;
    (cpu_time() - start) / count as f64
}

pub async fn thread_wake(scale: usize) -> f64 {
    share(scale, 5000, |_, trips| async move {
        let ((ping, mut pings), (pong, mut pongs)) = (mpsc::channel(1), mpsc::channel(1));
        std::thread::spawn(move || {
            while let Some(n) = pings.blocking_recv() {
                pong.blocking_send(n + 1).unwrap()
            }
        });
        for i in 0..trips {
            ping.send(i).await.unwrap();
            assert_eq!(pongs.recv().await, Some(i + 1));
        }
    })
    .await
}

pub async fn blocking(scale: usize) -> f64 {
    share(100 * scale, 50_000, |_, calls| async move {
        for i in 0..calls {
            assert_eq!(spawn_blocking(move || i).await.unwrap(), i)
        }
    })
    .await
}

fn uneven_tree(first: usize, size: usize) -> Pin<Box<dyn Future<Output = usize> + Send>> {
    Box::pin(async move {
        if size == 1 {
            assert_ne!(
                (0..first * 7919 % 1000).fold(first as u64 + 1, |x, _| xorshift(x)),
                0
            );
            return first;
        }
        let small = (size / 8).max(1);
        let left = spawn(uneven_tree(first, small));
        let right = spawn(uneven_tree(first + small, size - small));
        left.await.unwrap() + right.await.unwrap()
    })
}

pub async fn uneven(scale: usize) -> f64 {
    let (leaves, start) = (100_000 * scale, Instant::now());
    assert_eq!(uneven_tree(0, leaves).await, leaves * (leaves - 1) / 2);
    per_operation(start, leaves)
}
