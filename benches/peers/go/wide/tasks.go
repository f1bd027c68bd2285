package main

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

func group() float64 {
	size, start := 1000*scale, time.Now()
	for range 500_000 / size {
		check(spawnAll(size, func(int) int { return 1 })() == size)
	}
	return perOperation(start, 500_000/size*size)
}

func cancel() float64 {
	size, rounds := 10_000*scale, max(10/scale, 1)
	var spent time.Duration
	for range rounds {
		scope, cancelAll := context.WithCancel(context.Background())
		var waiting sync.WaitGroup
		waiting.Add(size)
		join := spawnAll(size, func(int) int {
			timer := time.NewTimer(time.Hour)
			defer timer.Stop()
			waiting.Done()
			select {
			case <-scope.Done():
				return 1
			case <-timer.C:
				return 0
			}
		})
		waiting.Wait()
		start := time.Now()
		cancelAll()
		check(join() == size)
		spent += time.Since(start)
	}
	return float64(spent) / float64(size*rounds)
}

func timedGet(timer *time.Timer, queue chan int) int {
	timer.Reset(10 * time.Second)
	defer timer.Stop()
	select {
	case item := <-queue:
		return item
	case <-timer.C:
		panic("timed out")
	}
}

func timeoutPark() float64 {
	return share(100*scale, 300_000, func(_, trips int) {
		ping, pong := make(chan int, 1), make(chan int, 1)
		go func() {
			timer := time.NewTimer(time.Hour)
			for range trips {
				pong <- timedGet(timer, ping) + 1
			}
		}()
		timer := time.NewTimer(time.Hour)
		for i := range trips {
			ping <- i
			check(timedGet(timer, pong) == i+1)
		}
	})
}

func cpuTime() int64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func timers() float64 {
	count, start, done := 1_000_000*scale, cpuTime(), make(chan struct{})
	var fired atomic.Int64
	for i := range count {
		nap := time.Duration(100_000+i%100_000) * time.Microsecond
		due := time.Now().Add(nap)
		time.AfterFunc(nap, func() {
			check(time.Until(due) <= 0)
			if fired.Add(1) == int64(count) {
				close(done)
			}
		})
	}
	<-done
	return float64(cpuTime()-start) / float64(count)
}

func unevenTree(first, size int) int {
	if size == 1 {
		x := uint64(first + 1)
		for range first * 7919 % 1000 {
			x = xorshift(x)
		}
		check(x != 0)
		return first
	}
	small := max(size/8, 1)
	return spawnAll(2, func(side int) int {
		if side == 0 {
			return unevenTree(first, small)
		}
		return unevenTree(first+small, size-small)
	})()
}

func uneven() float64 {
	leaves, start := 100_000*scale, time.Now()
	check(unevenTree(0, leaves) == leaves*(leaves-1)/2)
	return perOperation(start, leaves)
}
