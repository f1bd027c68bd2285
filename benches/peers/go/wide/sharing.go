package main

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

func readAndWrite(writeEvery int) float64 {
	var lock sync.RWMutex
	var pair [2]int
	cost := share(100*scale, 2_000_000, func(id, turns int) {
		for i := range turns {
			if writeEvery != 0 && (id+i)%writeEvery == 0 {
				lock.Lock()
				pair[0]++
				pair[1]++
				lock.Unlock()
			} else {
				lock.RLock()
				check(pair[0] == pair[1])
				lock.RUnlock()
			}
		}
	})
	check(writeEvery == 0 || pair[0] == 2_000_000/writeEvery)
	return cost
}

func rwlockRead() float64  { return readAndWrite(0) }
func rwlockMixed() float64 { return readAndWrite(10) }

// The collector frees old values, so a read is one load. It cannot be waited on.
func snapshot() float64 {
	var settings atomic.Pointer[[2]int]
	settings.Store(&[2]int{})
	return share(100*scale, 5_000_000, func(id, turns int) {
		for i := range turns {
			if id == 0 && i%100 == 0 {
				settings.Store(&[2]int{i, i})
			}
			pair := settings.Load()
			check(pair[0] == pair[1])
		}
	})
}

// Go has no broadcast, so each subscriber has a channel.
func publish[T any](wrap func(int) T, number func(T) int) float64 {
	subscribers := 100 * scale
	messages := 1_000_000 / subscribers
	start := time.Now()
	inboxes := make([]chan T, subscribers)
	for i := range inboxes {
		inboxes[i] = make(chan T, 128)
	}
	wait := spawnAll(subscribers, func(id int) (count int) {
		for message := range inboxes[id] {
			check(number(message) == count)
			count++
		}
		return count
	})
	for i := range messages {
		message := wrap(i)
		for _, inbox := range inboxes {
			inbox <- message
		}
		if i%16 == 0 {
			runtime.Gosched()
		}
	}
	for _, inbox := range inboxes {
		close(inbox)
	}
	check(wait() == subscribers*messages)
	return perOperation(start, subscribers*messages)
}

func publishSmall() float64 {
	same := func(i int) int { return i }
	return publish(same, same)
}

func publishLarge() float64 {
	return publish(func(i int) *[512]int { return &[512]int{i} },
		func(message *[512]int) int { return message[0] })
}
