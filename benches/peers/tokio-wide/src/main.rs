//! The wide workloads on Tokio; ../../README.md describes them.
//! Usage: wide-tokio WORKLOAD WORKERS SCALE, or wide-tokio hog WORKERS PORT
mod io;
mod sharing;
mod sync;
mod tasks;

use std::{future::Future, time::Instant};
use tokio::{runtime::Runtime, task::JoinHandle};

fn per_operation(start: Instant, operations: usize) -> f64 {
    start.elapsed().as_nanos() as f64 / operations as f64
}

fn spawn_all<F>(count: usize, body: impl FnMut(usize) -> F) -> Vec<JoinHandle<()>>
where
    F: Future<Output = ()> + Send + 'static,
{
    (0..count).map(body).map(tokio::spawn).collect()
}

async fn join_all(tasks: Vec<JoinHandle<()>>) {
    for task in tasks {
        task.await.unwrap();
    }
}

/// Divides `total` operations among `count` tasks, and gives the time for one.
async fn share<F>(count: usize, total: usize, body: impl Fn(usize, usize) -> F) -> f64
where
    F: Future<Output = ()> + Send + 'static,
{
    let start = Instant::now();
    let tasks = spawn_all(count, |id| body(id, total / count));
    join_all(tasks).await;
    per_operation(start, total / count * count)
}

fn xorshift(mut x: u64) -> u64 {
    x ^= x << 13;
    x ^= x >> 7;
    x ^ x << 17
}

async fn run(name: String, scale: usize) -> f64 {
    match name.as_str() {
        "ring" => sync::ring(scale).await,
        "many-to-many" => sync::many_to_many(scale).await,
        "big-items" => sync::big_items(scale).await,
        "select-2" => sync::select(scale, 2, 640_000).await,
        "select-64" => sync::select(scale, 64, 64_000).await,
        "lock" => sync::lock(scale).await,
        "semaphore" => sync::semaphore(scale).await,
        "barrier" => sync::barrier(scale).await,
        "future" => sync::future(scale).await,
        "broadcast" => sync::broadcast(scale).await,
        "rwlock-read" => sharing::rwlock(scale, 0).await,
        "rwlock-mixed" => sharing::rwlock(scale, 10).await,
        "snapshot" => sharing::snapshot(scale).await,
        "publish" => sharing::publish_small(scale).await,
        "publish-large" => sharing::publish_large(scale).await,
        "group" => tasks::group(scale).await,
        "cancel" => tasks::cancel(scale).await,
        "timeout-park" => tasks::timeout_park(scale).await,
        "timers" => tasks::timers(scale).await,
        "thread-wake" => tasks::thread_wake(scale).await,
        "blocking" => tasks::blocking(scale).await,
        "uneven" => tasks::uneven(scale).await,
        "churn" => io::churn(io::Plain, scale, 3000).await,
        "bulk" => io::bulk(io::Plain, scale, 16384).await,
        "lines" => io::lines(scale).await,
        "frames" => io::frames(scale).await,
        "conversation" => io::conversation(scale).await,
        "file-write" => io::file_write(scale).await,
        "file-uncached" => io::file_uncached(scale).await,
        "stat" => io::stat(scale).await,
        "udp" => io::udp(scale).await,
        "file" => io::file(scale).await,
        "tls-handshake" => io::churn(io::Tls::new(), scale, 100).await,
        "tls-bulk" => io::bulk(io::Tls::new(), scale, 2048).await,
        "process" => io::process(scale).await,
        "hog" => io::hog(scale as u16).await,
        other => panic!("no workload named {other}"),
    }
}

fn start_runtime(workers: usize) -> Runtime {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build()
        .unwrap()
}

fn start_stop(workers: usize, times: usize) -> f64 {
    let start = Instant::now();
    for i in 0..times {
        let runtime = start_runtime(workers);
        assert_eq!(
            runtime.block_on(runtime.spawn(async move { i })).unwrap(),
            i
        );
    }
    per_operation(start, times)
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let (name, workers, scale) = (&args[1], args[2].parse().unwrap(), args[3].parse().unwrap());
    let cost = if name == "start-stop" {
        start_stop(workers, 200 * scale)
    } else {
        let runtime = std::mem::ManuallyDrop::new(start_runtime(workers));
        runtime
            .block_on(runtime.spawn(run(name.clone(), scale)))
            .unwrap()
    };
    println!("{name} {cost:.1} ns/op");
}
