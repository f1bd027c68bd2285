package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const chunk = 64 << 10

// A transport wraps both ends of a connection.
type transport struct{ server, client func(net.Conn) net.Conn }

func same(conn net.Conn) net.Conn { return conn }

var plain = transport{same, same}

// secure uses the key exchange that the other peers have, and no resumption.
func secure() transport {
	curves, roots := []tls.CurveID{tls.X25519}, x509.NewCertPool()
	check(roots.AppendCertsFromPEM(must(os.ReadFile("cert.pem"))))
	identity := []tls.Certificate{must(tls.LoadX509KeyPair("cert.pem", "key.pem"))}
	server := &tls.Config{Certificates: identity, CurvePreferences: curves}
	client := &tls.Config{RootCAs: roots, ServerName: "localhost", CurvePreferences: curves}
	return transport{
		func(conn net.Conn) net.Conn { return tls.Server(conn, server) },
		func(conn net.Conn) net.Conn { return tls.Client(conn, client) },
	}
}

func (via transport) serve(port string, handler func(net.Conn)) (connect func() net.Conn) {
	listener := must(net.Listen("tcp", "127.0.0.1:"+port))
	go func() {
		for {
			conn := via.server(must(listener.Accept()))
			go func() { handler(conn); conn.Close() }()
		}
	}()
	address := listener.Addr().(*net.TCPAddr)
	return func() net.Conn { return via.client(must(net.DialTCP("tcp", nil, address))) }
}

func (via transport) churn(total int) float64 {
	connect := via.serve("0", func(conn net.Conn) {
		message := make([]byte, 1)
		must(io.ReadFull(conn, message))
		must(conn.Write(message))
	})
	return share(10*scale, total, func(_, connections int) {
		for i := range connections {
			conn, message := connect(), []byte{byte(i)}
			must(conn.Write(message))
			check(bytes.Equal(must(io.ReadAll(conn)), message))
			conn.Close()
		}
	})
}

func (via transport) bulk(total int) float64 {
	connect := via.serve("0", func(conn net.Conn) {
		block := make([]byte, chunk)
		for i := range block {
			block[i] = byte(i)
		}
		for range total / scale {
			must(conn.Write(block))
		}
	})
	return share(scale, total, func(_, chunks int) {
		conn, buffer, got := connect(), make([]byte, chunk), 0
		defer conn.Close()
		for {
			n, err := conn.Read(buffer)
			got += n
			check(n == 0 || buffer[n-1] == byte(got-1))
			if err != nil {
				check(err == io.EOF && got == chunks*chunk)
				return
			}
		}
	})
}

func churn() float64        { return plain.churn(3000) }
func bulk() float64         { return plain.bulk(16384) }
func tlsHandshake() float64 { return secure().churn(100) }
func tlsBulk() float64      { return secure().bulk(2048) }

func lines() float64 {
	const total = 4_000_000
	block := []byte(strings.Repeat(strings.Repeat("x", 39)+"\n", 1000))
	connect := plain.serve("0", func(conn net.Conn) {
		for range total / scale / 1000 {
			must(conn.Write(block))
		}
	})
	return share(scale, total, func(_, count int) {
		conn := connect()
		defer conn.Close()
		reader := bufio.NewReader(conn)
		for range count / 1000 * 1000 {
			check(len(must(reader.ReadSlice('\n'))) == 40)
		}
	})
}

func conversation() float64 {
	connect := plain.serve("0", func(conn net.Conn) {
		for buffer := make([]byte, 4096); ; {
			n, err := conn.Read(buffer)
			if err != nil {
				return
			}
			must(conn.Write(buffer[:n]))
		}
	})
	return share(scale, 20_000, func(_, trips int) {
		conn, message, reply := connect(), make([]byte, 8), make([]byte, 8)
		defer conn.Close()
		for i := range trips {
			binary.NativeEndian.PutUint64(message, uint64(i))
			must(conn.Write(message))
			must(io.ReadFull(conn, reply))
			check(bytes.Equal(message, reply))
		}
	})
}

func frames() float64 {
	const total = 4_000_000
	connect := plain.serve("0", func(conn net.Conn) {
		writer, frame := bufio.NewWriter(conn), make([]byte, 16)
		for i := range total / scale {
			binary.NativeEndian.PutUint64(frame, uint64(i))
			must(writer.Write(frame))
		}
		check(writer.Flush() == nil)
	})
	return share(scale, total, func(_, count int) {
		conn, frame := connect(), make([]byte, 16)
		defer conn.Close()
		reader := bufio.NewReader(conn)
		for i := range count {
			must(io.ReadFull(reader, frame))
			check(binary.NativeEndian.Uint64(frame) == uint64(i))
		}
	})
}

func udp() float64 {
	return share(10*scale, 20_000, func(_, trips int) {
		server := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
		client := must(net.DialUDP("udp", nil, server.LocalAddr().(*net.UDPAddr)))
		go func() {
			buffer := make([]byte, 64)
			for range trips {
				n, from, err := server.ReadFromUDPAddrPort(buffer)
				must(server.WriteToUDPAddrPort(buffer[:must(n, err)], from))
			}
			server.Close()
		}()
		message, reply := make([]byte, 64), make([]byte, 64)
		for i := range trips {
			message[0] = byte(i)
			must(client.Write(message))
			check(must(client.Read(reply)) == 64 && bytes.Equal(message, reply))
		}
		client.Close()
	})
}

func scratchFile() *os.File {
	scratch := must(os.CreateTemp(".", "scratch"))
	check(os.Remove(scratch.Name()) == nil)
	return scratch
}

const pages = 4096

func fileOfPages() *os.File {
	data, page := scratchFile(), make([]byte, 4096)
	for i := range uint64(pages) {
		binary.NativeEndian.PutUint64(page, i)
		must(data.Write(page))
	}
	return data
}

// usePages calls use with a buffer and the number of a random page.
func usePages(data *os.File, count, total int, use func(*os.File, []byte, uint64)) float64 {
	return share(count*scale, total, func(id, uses int) {
		// Uncached reads need an aligned buffer.
		page := must(syscall.Mmap(-1, 0, 4096, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON))
		random := uint64(id + 1)
		for range uses {
			random = xorshift(random)
			use(data, page, random%pages)
		}
	})
}

func readPage(data *os.File, page []byte, number uint64) {
	must(data.ReadAt(page, int64(number*4096)))
	check(binary.NativeEndian.Uint64(page) == number)
}

func file() float64 {
	return usePages(fileOfPages(), 16, 48_000, readPage)
}

func fileUncached() float64 {
	const reads = 25_600
	data := fileOfPages()
	check(data.Sync() == nil)
	_, _, errno := syscall.Syscall(syscall.SYS_FCNTL, data.Fd(), syscall.F_SETFL, syscall.O_DIRECT)
	check(errno == 0)
	start := cpuTime()
	usePages(data, 256, reads, readPage)
	return float64(cpuTime()-start) / reads
}

func fileWrite() float64 {
	return usePages(fileOfPages(), 16, 32_000, func(data *os.File, page []byte, number uint64) {
		binary.NativeEndian.PutUint64(page, number)
		must(data.WriteAt(page, int64(number*4096)))
	})
}

func stat() float64 {
	return share(scale, 10_000, func(_, times int) {
		for range times {
			check(must(os.Stat(".")).IsDir())
		}
	})
}

func process() float64 {
	return share(4*scale, 200, func(_, children int) {
		for range children {
			check(exec.Command("/bin/true").Run() == nil)
		}
	})
}

func hog(port string) {
	scratch, block := scratchFile(), make([]byte, 1<<20)
	plain.serve(port, func(conn net.Conn) {
		for command := make([]byte, 1); ; conn.Write(command) {
			if _, err := conn.Read(command); err != nil {
				return
			}
			switch command[0] {
			case 's':
				nap := syscall.Timespec{Sec: 1}
				for syscall.Nanosleep(&nap, &nap) == syscall.EINTR {
				}
			case 'f':
				must(scratch.WriteAt(block, 0))
				check(scratch.Sync() == nil)
			case 'c':
				for start := time.Now(); time.Since(start) < time.Second; {
				}
			}
		}
	})
	select {}
}
