package main

import (
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

func channels(count, capacity int) []chan int {
	all := make([]chan int, count)
	for i := range all {
		all[i] = make(chan int, capacity)
	}
	return all
}

func ring() float64 {
	size := 10_000 * scale
	links := channels(size+1, 1)
	for i := range size {
		go func() {
			for token := range links[i] {
				links[i+1] <- token + 1
			}
		}()
	}
	lap := func() { links[0] <- 0; check(<-links[size] == size) }
	lap()
	start := time.Now()
	for range 1_000_000 / size {
		lap()
	}
	return perOperation(start, 1_000_000/size*size)
}

func manyToMany() float64 {
	queue := make(chan int, 128)
	var balance atomic.Int64
	cost := share(200*scale, 2_000_000, func(id, items int) {
		sum := 0
		for i := range items {
			if id%2 == 0 {
				queue <- id + i
				sum += id + i
			} else {
				sum -= <-queue
			}
		}
		balance.Add(int64(sum))
	})
	check(balance.Load() == 0)
	return 2 * cost
}

func bigItems() float64 {
	const total = 500_000
	producers, queue, start := 10*scale, make(chan [128]int, 128), time.Now()
	join := spawnAll(producers, func(int) int {
		var item [128]int
		for i := range total / producers {
			item[0], item[127] = i, i
			queue <- item
		}
		return 0
	})
	for range total / producers * producers {
		item := <-queue
		check(item[0] == item[127])
	}
	join()
	return perOperation(start, total/producers*producers)
}

// selectOver gives each selector its arms, with a producer on each.
func selectOver(arms, total int, selector func([]chan int) func() (arm, item int)) float64 {
	return share(scale, total, func(_, items int) {
		queues, next := channels(arms, 1), make([]int, arms)
		for _, queue := range queues {
			go func() {
				for i := range items / arms {
					queue <- i
				}
			}()
		}
		receive := selector(queues)
		for range items / arms * arms {
			arm, item := receive()
			check(item == next[arm])
			next[arm]++
		}
	})
}

func select2() float64 {
	return selectOver(2, 640_000, func(queues []chan int) func() (int, int) {
		return func() (int, int) {
			select {
			case item := <-queues[0]:
				return 0, item
			case item := <-queues[1]:
				return 1, item
			}
		}
	})
}

func select64() float64 {
	return selectOver(64, 64_000, func(queues []chan int) func() (int, int) {
		cases := make([]reflect.SelectCase, len(queues))
		for i, queue := range queues {
			cases[i] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(queue)}
		}
		return func() (int, int) {
			arm, item, _ := reflect.Select(cases)
			return arm, int(item.Int())
		}
	})
}

func lock() float64 {
	return share(scale, 5_000_000, func(_, locks int) {
		var mutex sync.Mutex
		count := 0
		for range locks {
			mutex.Lock()
			count++
			mutex.Unlock()
		}
		check(count == locks)
	})
}

func semaphore() float64 {
	permits := make(chan struct{}, 10)
	var inside atomic.Int32
	return share(1000*scale, 500_000, func(_, turns int) {
		for range turns {
			permits <- struct{}{}
			check(inside.Add(1) <= 10)
			runtime.Gosched()
			inside.Add(-1)
			<-permits
		}
	})
}

func cond() float64 {
	return share(100*scale, 500_000, func(_, turns int) {
		changed, count := sync.NewCond(new(sync.Mutex)), 0
		play := func(side int) int {
			changed.L.Lock()
			defer changed.L.Unlock()
			for range turns / 2 {
				for count%2 != side {
					changed.Wait()
				}
				count++
				changed.Signal()
			}
			return 0
		}
		spawnAll(2, play)()
		check(count == turns/2*2)
	})
}

func future() float64 {
	return share(100*scale, 500_000, func(_, calls int) {
		for i := range calls {
			reply := make(chan int, 1)
			go func() { reply <- i }()
			check(<-reply == i)
		}
	})
}

func broadcast() float64 {
	size, rounds := 10_000*scale, 50/scale
	gates, ready := channels(rounds+1, 0), make(chan struct{}, 1)
	var arrived, round atomic.Int64
	join := spawnAll(size, func(int) int {
		for i, gate := range gates {
			if arrived.Add(1)%int64(size) == 0 {
				ready <- struct{}{}
			}
			<-gate
			check(round.Load() == int64(i))
		}
		return 0
	})
	<-ready
	start := time.Now()
	for i := range rounds {
		round.Store(int64(i))
		close(gates[i])
		<-ready
	}
	cost := perOperation(start, size*rounds)
	round.Store(int64(rounds))
	close(gates[rounds])
	join()
	return cost
}
