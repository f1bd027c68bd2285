// One kind of goroutine beside another: how long does the one that needs little have to wait?
package main

import (
	"context"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	children = 1000
	repeats  = 5
	pause    = 20 * time.Millisecond
	duration = 500 * time.Millisecond
)

func echo(listener net.Listener) {
	for {
		peer, err := listener.Accept()
		check(err == nil)
		go func() {
			for buffer := make([]byte, 4096); ; {
				n, err := peer.Read(buffer)
				check(err == nil)
				peer.Write(buffer[:n])
			}
		}()
	}
}

func sleepsBesideSockets(_, pairs int) time.Duration {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err == nil)
	go echo(listener)
	go each(pairs, func() {
		peer, err := net.Dial("tcp", listener.Addr().String())
		for message := make([]byte, 64); err == nil; {
			peer.Write(message)
			_, err = io.ReadFull(peer, message)
		}
		panic(err)
	})
	return medianTime(repeats, pause, func() {
		each(children, func() { time.Sleep(10 * time.Millisecond) })
	})
}

func fanoutBesideYielders(rounds, yielders int) time.Duration {
	go each(yielders, func() {
		for work(1, rounds) != 0 {
			runtime.Gosched()
		}
	})
	return medianTime(repeats, pause, func() { each(children, func() {}) })
}

func checkAndWork(scope context.Context, rounds, count int) {
	each(count, func() { check(scope.Err() != nil || work(1, rounds) != 0) })
}

func timeoutOverChildren(rounds, count int) time.Duration {
	return medianTime(repeats, time.Millisecond, func() {
		scope, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
		defer cancel()
		checkAndWork(scope, rounds, count)
	})
}

func tickerBesideChildren(rounds, count int) time.Duration {
	var stop atomic.Bool
	result := make(chan time.Duration)
	go func() {
		var longest time.Duration
		for !stop.Load() {
			before := time.Now()
			time.Sleep(time.Millisecond)
			longest = max(longest, time.Since(before))
		}
		result <- longest
	}()
	time.Sleep(pause)
	checkAndWork(context.Background(), rounds, count)
	stop.Store(true)
	return <-result
}

func lockAndSleep(_, count int) (longest time.Duration) {
	var lock sync.Mutex
	end := time.Now().Add(duration)
	each(count, func() {
		for before := time.Now(); before.Before(end); before = time.Now() {
			lock.Lock()
			longest = max(longest, time.Since(before))
			time.Sleep(time.Millisecond)
			lock.Unlock()
		}
	})
	return longest
}

func blockAndSleep(count int) (perCall, late time.Duration) {
	var calls, lateness atomic.Int64
	start := time.Now()
	each(count, func() {
		for time.Since(start) < duration {
			syscall.Nanosleep(&syscall.Timespec{Nsec: 800_000}, nil)
			before := time.Now()
			time.Sleep(time.Millisecond)
			lateness.Add(int64(time.Since(before) - time.Millisecond))
			calls.Add(1)
		}
	})
	return time.Since(start) / time.Duration(calls.Load()), time.Duration(lateness.Load() / calls.Load())
}

func shortBlocks(_, count int) time.Duration {
	perCall, _ := blockAndSleep(count)
	return perCall
}

func timersBesideBlocks(_, count int) time.Duration {
	_, late := blockAndSleep(count)
	return late
}
