// Servers whose requests say how many rounds to work, beside goroutines that compute for ever.
package main

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	askProgress   = math.MaxUint64
	roundsPerNote = 100_000
)

type progress struct {
	rounds atomic.Uint64
	_      [120]byte
}

func (own *progress) computeSlice(left int) {
	for left > 0 {
		rounds := min(left, roundsPerNote)
		check(work(1, rounds) != 0)
		own.rounds.Add(uint64(rounds))
		left -= rounds
	}
}

func serve(shape string, rounds, count int, port string) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	check(err == nil)
	computers := make([]progress, count)
	start := func(computer func(*progress)) {
		for i := range computers {
			go computer(&computers[i])
		}
	}
	forever := func(between func()) {
		start(func(own *progress) {
			for {
				own.computeSlice(rounds)
				between()
			}
		})
	}
	asked, fansOut := func() {}, false
	switch shape {
	case "serve":
		forever(runtime.Gosched)
	case "serve-sleep":
		forever(func() { time.Sleep(time.Millisecond) })
	case "serve-queue":
		jobs := make(chan int, 1)
		go func() {
			for {
				jobs <- 1
			}
		}()
		forever(func() { <-jobs })
	case "serve-fanout":
		fansOut = true
	case "serve-fresh":
		asked = sync.OnceFunc(func() { go start(func(own *progress) { own.computeSlice(rounds) }) })
	default:
		panic("no shape named " + shape)
	}
	answer := func(request uint64) (sum uint64) {
		if request == askProgress {
			asked()
			for i := range computers {
				sum += computers[i].rounds.Load()
			}
			return sum
		}
		if fansOut {
			each(count, func() { check(work(1, int(request)) != 0) })
		}
		return work(1, int(request))
	}
	for {
		peer, err := listener.Accept()
		check(err == nil)
		go func() {
			defer peer.Close()
			for request := make([]byte, 8); ; {
				if _, err := io.ReadFull(peer, request); err != nil {
					return
				}
				binary.LittleEndian.PutUint64(request, answer(binary.LittleEndian.Uint64(request)))
				peer.Write(request)
			}
		}()
	}
}
