//! The yardstick workloads on Tokio. Usage: peer-tokio WORKLOAD WORKERS [PORT]
use std::{
    future::Future,
    pin::Pin,
    sync::{
        atomic::{AtomicU64, Ordering::Relaxed},
        Arc,
    },
    time::{Duration, Instant},
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{mpsc, Mutex, Semaphore};
use tokio::{
    spawn,
    task::yield_now,
    time::{sleep, timeout},
};

const TASKS: u64 = 10_000;

/// Runs `count` tasks and adds up their results.
async fn sum_of<F>(count: u64, body: impl Fn(u64) -> F) -> u64
where
    F: Future<Output = u64> + Send + 'static,
{
    let handles: Vec<_> = (0..count).map(|i| spawn(body(i))).collect();
    let mut sum = 0;
    for handle in handles {
        sum += handle.await.unwrap();
    }
    sum
}

fn tree(first: u64, size: u64) -> Pin<Box<dyn Future<Output = u64> + Send>> {
    Box::pin(async move {
        if size == 1 {
            return first;
        }
        sum_of(10, move |i| tree(first + i * size / 10, size / 10)).await
    })
}

fn proc_field(file: &str, index: usize) -> f64 {
    std::fs::read_to_string(file)
        .unwrap()
        .split_whitespace()
        .nth(index)
        .unwrap()
        .parse()
        .unwrap()
}

fn listen(port: u16) -> TcpListener {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], port).into()).unwrap();
    socket.listen(4096).unwrap()
}

async fn echo(mut stream: TcpStream) {
    stream.set_nodelay(true).unwrap();
    let mut buffer = [0u8; 4096];
    while let Ok(n @ 1..) = stream.read(&mut buffer).await {
        if stream.write_all(&buffer[..n]).await.is_err() {
            break;
        }
    }
}

async fn serve(listener: TcpListener) {
    loop {
        spawn(echo(listener.accept().await.unwrap().0));
    }
}

async fn run(workload: String, port: u16) {
    let start = Instant::now();
    let operations = match workload.as_str() {
        "spawn" => {
            for _ in 0..100 {
                assert_eq!(
                    sum_of(TASKS, |i| async move { i }).await,
                    TASKS * (TASKS - 1) / 2
                );
            }
            100 * TASKS
        }
        "tree" => {
            assert_eq!(tree(0, 1_000_000).await, 499_999_500_000);
            1_111_111
        }
        "yield" => {
            sum_of(TASKS, |_| async {
                for _ in 0..500 {
                    yield_now().await
                }
                500
            })
            .await
        }
        "pingpong" => {
            let ((ping, mut pings), (pong, mut pongs)) = (mpsc::channel(1), mpsc::channel(1));
            spawn(async move {
                while let Some(n) = pings.recv().await {
                    pong.send(n + 1u64).await.unwrap()
                }
            });
            let mut n = 0;
            while n < 1_000_000 {
                ping.send(n).await.unwrap();
                n = pongs.recv().await.unwrap();
            }
            n
        }
        "fanin" => {
            let (sender, mut receiver) = mpsc::channel(128);
            for _ in 0..1000 {
                let sender = sender.clone();
                spawn(async move {
                    for _ in 0..2000 {
                        sender.send(1u64).await.unwrap()
                    }
                });
            }
            let mut sum = 0;
            while sum < 2_000_000 {
                sum += receiver.recv().await.unwrap();
            }
            sum
        }
        "mutex" => {
            let counter = Arc::new(Mutex::new(0u64));
            sum_of(1000, |_| {
                let counter = counter.clone();
                async move {
                    for i in 0..2000 {
                        let mut held = counter.lock().await;
                        *held += 1;
                        if i % 16 == 0 {
                            yield_now().await
                        }
                    }
                    0
                }
            })
            .await;
            let total = *counter.lock().await;
            assert_eq!(total, 2_000_000);
            total
        }
        "timeout" => {
            sum_of(TASKS, |_| async {
                for _ in 0..200 {
                    timeout(Duration::from_secs(10), yield_now()).await.unwrap()
                }
                200
            })
            .await
        }
        "sleep" => {
            let late = sum_of(TASKS, |i| async move {
                let (nap, mut late) = (Duration::from_micros(10_000 + i), 0);
                for _ in 0..50 {
                    let t = Instant::now();
                    sleep(nap).await;
                    late += (t.elapsed() - nap).as_nanos() as u64;
                }
                late
            })
            .await;
            return println!("sleep {:.0} ns-late", late as f64 / (50 * TASKS) as f64);
        }
        "parked" => {
            let (gate, before) = (
                Arc::new(Semaphore::new(0)),
                proc_field("/proc/self/statm", 1),
            );
            for _ in 0..1_000_000 {
                let gate = gate.clone();
                spawn(async move {
                    let _ = gate.acquire().await;
                });
            }
            sleep(Duration::from_secs(1)).await;
            return println!(
                "parked {:.0} bytes/task",
                (proc_field("/proc/self/statm", 1) - before) * 4096.0 / 1e6
            );
        }
        "sockets" => {
            let listener = listen(0);
            let address = listener.local_addr().unwrap();
            spawn(serve(listener));
            let mut streams = Vec::new();
            for _ in 0..TASKS / 2 {
                streams.push(TcpStream::connect(address).await.unwrap());
            }
            let streams = std::sync::Mutex::new(streams);
            static UNDER_WAY: AtomicU64 = AtomicU64::new(0);
            static UNDER_WAY_SUM: AtomicU64 = AtomicU64::new(0);
            let start = Instant::now();
            let trips = sum_of(TASKS / 2, |i| {
                let mut stream = streams.lock().unwrap().pop().unwrap();
                async move {
                    stream.set_nodelay(true).unwrap();
                    let (message, mut reply) = ([i as u8; 64], [0u8; 64]);
                    UNDER_WAY.fetch_add(1, Relaxed);
                    for round in 0..50 {
                        if round == 25 {
                            UNDER_WAY_SUM.fetch_add(UNDER_WAY.load(Relaxed), Relaxed);
                        }
                        stream.write_all(&message).await.unwrap();
                        stream.read_exact(&mut reply).await.unwrap();
                        assert_eq!(message, reply);
                    }
                    UNDER_WAY.fetch_sub(1, Relaxed);
                    50
                }
            })
            .await;
            return println!(
                "sockets {:.1} ns/op {} under-way",
                start.elapsed().as_nanos() as f64 / trips as f64,
                UNDER_WAY_SUM.load(Relaxed) / (TASKS / 2)
            );
        }
        "echo" => return serve(listen(port)).await,
        other => panic!("no workload named {other}"),
    };
    println!(
        "{workload} {:.1} ns/op",
        start.elapsed().as_nanos() as f64 / operations as f64
    );
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let port = args.get(3).map_or(0, |p| p.parse().unwrap());
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(args[2].parse().unwrap())
        .enable_all()
        .build()
        .unwrap();
    runtime
        .block_on(runtime.spawn(run(args[1].clone(), port)))
        .unwrap();
    std::process::exit(0);
}
