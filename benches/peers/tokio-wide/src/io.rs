use crate::{share, tasks::cpu_time, xorshift};
use openssl::ssl::{Ssl, SslAcceptor, SslConnector, SslFiletype, SslMethod};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};
use std::{fs::File, future::Future, net::SocketAddr, os::unix::fs::FileExt, pin::Pin, sync::Arc};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::io::{BufReader, BufWriter};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::{process::Command, spawn, task::spawn_blocking};
use tokio_openssl::SslStream;

const CHUNK: usize = 64 << 10;

type Opening<S> = Pin<Box<dyn Future<Output = S> + Send>>;

/// Wraps both ends of a connection.
pub trait Transport: Clone + Send + Sync + 'static {
    type Stream: AsyncRead + AsyncWrite + Unpin + Send;
    fn open(&self, socket: TcpStream, as_server: bool) -> Opening<Self::Stream>;
}

#[derive(Clone)]
pub struct Plain;

impl Transport for Plain {
    type Stream = TcpStream;
    fn open(&self, socket: TcpStream, _: bool) -> Opening<TcpStream> {
        Box::pin(async { socket })
    }
}

#[derive(Clone)]
pub struct Tls(SslAcceptor, SslConnector);

impl Tls {
    pub fn new() -> Self {
        let mut server = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        server.set_certificate_chain_file("cert.pem").unwrap();
        server
            .set_private_key_file("key.pem", SslFiletype::PEM)
            .unwrap();
        let mut client = SslConnector::builder(SslMethod::tls()).unwrap();
        client.set_ca_file("cert.pem").unwrap();
        server.set_groups_list("X25519").unwrap();
        client.set_groups_list("X25519").unwrap();
        Tls(server.build(), client.build())
    }
}

impl Transport for Tls {
    type Stream = SslStream<TcpStream>;
    fn open(&self, socket: TcpStream, as_server: bool) -> Opening<Self::Stream> {
        let ssl = match as_server {
            true => Ssl::new(self.0.context()),
            false => self.1.configure().unwrap().into_ssl("localhost"),
        };
        Box::pin(async move {
            let mut stream = SslStream::new(ssl.unwrap(), socket).unwrap();
            match as_server {
                true => Pin::new(&mut stream).accept().await.unwrap(),
                false => Pin::new(&mut stream).connect().await.unwrap(),
            }
            stream
        })
    }
}

async fn serve<T: Transport, F>(
    via: T,
    port: u16,
    handler: impl Fn(T::Stream) -> F + Clone + Send + 'static,
) -> SocketAddr
where
    F: Future<Output = ()> + Send,
{
    let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    let address = listener.local_addr().unwrap();
    spawn(async move {
        loop {
            let socket = listener.accept().await.unwrap().0;
            socket.set_nodelay(true).unwrap();
            let (opening, handler) = (via.open(socket, true), handler.clone());
            spawn(async move {
                let stream = opening.await;
                handler(stream).await
            });
        }
    });
    address
}

async fn connect<T: Transport>(via: &T, address: SocketAddr) -> T::Stream {
    let socket = TcpStream::connect(address).await.unwrap();
    socket.set_nodelay(true).unwrap();
    via.open(socket, false).await
}

pub async fn churn<T: Transport>(via: T, scale: usize, total: usize) -> f64 {
    let address = serve(via.clone(), 0, |mut stream| async move {
        let byte = stream.read_u8().await.unwrap();
        stream.write_u8(byte).await.unwrap();
        stream.shutdown().await.unwrap();
    })
    .await;
    share(10 * scale, total, |_, connections| {
        let via = via.clone();
        async move {
            for i in 0..connections {
                let (mut stream, mut reply) = (connect(&via, address).await, Vec::new());
                stream.write_u8(i as u8).await.unwrap();
                stream.read_to_end(&mut reply).await.unwrap();
                assert_eq!(reply, [i as u8]);
            }
        }
    })
    .await
}

pub async fn bulk<T: Transport>(via: T, scale: usize, total: usize) -> f64 {
    let address = serve(via.clone(), 0, move |mut stream| async move {
        let block: Vec<u8> = (0..CHUNK).map(|i| i as u8).collect();
        for _ in 0..total / scale {
            stream.write_all(&block).await.unwrap()
        }
        stream.shutdown().await.unwrap();
    })
    .await;
    share(scale, total, |_, chunks| {
        let via = via.clone();
        async move {
            let (mut stream, mut buffer, mut got) =
                (connect(&via, address).await, vec![0; CHUNK], 0);
            while let n @ 1.. = stream.read(&mut buffer).await.unwrap() {
                got += n;
                assert_eq!(buffer[n - 1], (got - 1) as u8);
            }
            assert_eq!(got, chunks * CHUNK);
        }
    })
    .await
}

pub async fn lines(scale: usize) -> f64 {
    const TOTAL: usize = 4_000_000;
    let address = serve(Plain, 0, move |mut stream| async move {
        let block = ("x".repeat(39) + "\n").repeat(1000);
        for _ in 0..TOTAL / scale / 1000 {
            stream.write_all(block.as_bytes()).await.unwrap()
        }
    })
    .await;
    share(scale, TOTAL, |_, count| async move {
        let (mut reader, mut line) = (BufReader::new(connect(&Plain, address).await), Vec::new());
        for _ in 0..count / 1000 * 1000 {
            line.clear();
            assert_eq!(reader.read_until(b'\n', &mut line).await.unwrap(), 40);
        }
    })
    .await
}

pub async fn conversation(scale: usize) -> f64 {
    let address = serve(Plain, 0, |mut stream| async move {
        let mut buffer = [0; 4096];
        while let n @ 1.. = stream.read(&mut buffer).await.unwrap() {
            stream.write_all(&buffer[..n]).await.unwrap()
        }
    })
    .await;
    share(scale, 20_000, |_, trips| async move {
        let mut stream = connect(&Plain, address).await;
        for i in 0..trips as u64 {
            stream.write_u64(i).await.unwrap();
            assert_eq!(stream.read_u64().await.unwrap(), i);
        }
    })
    .await
}

pub async fn frames(scale: usize) -> f64 {
    const TOTAL: usize = 4_000_000;
    let address = serve(Plain, 0, move |stream| async move {
        let mut writer = BufWriter::new(stream);
        for i in 0..TOTAL / scale {
            writer.write_all(&(i as u128).to_ne_bytes()).await.unwrap()
        }
        writer.flush().await.unwrap()
    })
    .await;
    share(scale, TOTAL, |_, count| async move {
        let (mut reader, mut frame) = (BufReader::new(connect(&Plain, address).await), [0; 16]);
        for i in 0..count {
            reader.read_exact(&mut frame).await.unwrap();
            assert_eq!(u128::from_ne_bytes(frame), i as u128);
        }
    })
    .await
}

pub async fn udp(scale: usize) -> f64 {
    share(10 * scale, 20_000, |_, trips| async move {
        let server = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let client = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        client.connect(server.local_addr().unwrap()).await.unwrap();
        spawn(async move {
            let mut buffer = [0; 64];
            for _ in 0..trips {
                let (n, from) = server.recv_from(&mut buffer).await.unwrap();
                server.send_to(&buffer[..n], from).await.unwrap();
            }
        });
        let (mut message, mut reply) = ([0; 64], [0; 64]);
        for i in 0..trips {
            message[0] = i as u8;
            client.send(&message).await.unwrap();
            assert_eq!(client.recv(&mut reply).await.unwrap(), 64);
            assert_eq!(message, reply);
        }
    })
    .await
}

fn scratch_file() -> Arc<File> {
    let path = format!("scratch{}", std::process::id());
    let file = File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .open(&path)
        .unwrap();
    std::fs::remove_file(path).unwrap();
    Arc::new(file)
}

const PAGES: u64 = 4096;

#[repr(align(4096))]
struct Page([u8; 4096]);

fn file_of_pages() -> Arc<File> {
    let data = scratch_file();
    for number in 0..PAGES {
        write_page(&data, &mut [0; 4096], number);
    }
    data
}

/// `tokio::fs` has no call at an offset. This is one trip to the pool, as each of its calls is.
async fn use_pages(
    data: Arc<File>,
    count: usize,
    total: usize,
    call: fn(&File, &mut [u8], u64),
) -> f64 {
    share(count, total, |id, uses| {
        let data = data.clone();
        async move {
            let (mut random, mut page) = (id as u64 + 1, Box::new(Page([0; 4096])));
            for _ in 0..uses {
                random = xorshift(random);
                let data = data.clone();
                let job = move || {
                    call(&data, &mut page.0, random % PAGES);
                    page
                };
                page = spawn_blocking(job).await.unwrap();
            }
        }
    })
    .await
}

fn read_page(data: &File, page: &mut [u8], number: u64) {
    data.read_exact_at(page, number * 4096).unwrap();
    assert_eq!(page[..8], number.to_ne_bytes());
}

fn write_page(data: &File, page: &mut [u8], number: u64) {
    page[..8].copy_from_slice(&number.to_ne_bytes());
    data.write_all_at(page, number * 4096).unwrap();
}

pub async fn file(scale: usize) -> f64 {
    use_pages(file_of_pages(), 16 * scale, 48_000, read_page).await
}

pub async fn file_write(scale: usize) -> f64 {
    use_pages(file_of_pages(), 16 * scale, 32_000, write_page).await
}

pub async fn file_uncached(scale: usize) -> f64 {
    const READS: usize = 25_600;
    let data = file_of_pages();
    data.sync_all().unwrap();
    assert_eq!(
        unsafe { libc::fcntl(data.as_raw_fd(), libc::F_SETFL, libc::O_DIRECT) },
        0
    );
    let start = cpu_time();
    use_pages(data, 256 * scale, READS, read_page).await;
    (cpu_time() - start) / READS as f64
}

pub async fn stat(scale: usize) -> f64 {
    share(scale, 10_000, |_, times| async move {
        for _ in 0..times {
            assert!(tokio::fs::metadata(".").await.unwrap().is_dir())
        }
    })
    .await
}

pub async fn process(scale: usize) -> f64 {
    share(4 * scale, 200, |_, children| async move {
        for _ in 0..children {
            assert!(Command::new("/bin/true").status().await.unwrap().success())
        }
    })
    .await
}

pub async fn hog(port: u16) -> f64 {
    static BLOCK: [u8; 1 << 20] = [0; 1 << 20];
    let scratch = scratch_file();
    serve(Plain, port, move |mut stream| {
        let scratch = scratch.clone();
        async move {
            while let Ok(command) = stream.read_u8().await {
                let (start, second) = (Instant::now(), Duration::from_secs(1));
                match command {
                    b's' => std::thread::sleep(second),
                    b'f' => scratch
                        .write_all_at(&BLOCK, 0)
                        .and_then(|_| scratch.sync_all())
                        .unwrap(),
                    b'c' => while start.elapsed() < second {},
                    _ => {}
                }
                if stream.write_u8(command).await.is_err() {
                    break;
                }
            }
        }
    })
    .await;
    std::future::pending().await
}
