// The wide workloads on Go; ../../README.md describes them.
// Usage: wide-go WORKLOAD WORKERS SCALE, or wide-go hog WORKERS PORT
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"
)

var scale int

var workloads = map[string]func() float64{
	"ring": ring, "many-to-many": manyToMany, "big-items": bigItems,
	"select-2": select2, "select-64": select64, "lock": lock, "semaphore": semaphore,
	"cond": cond, "future": future, "broadcast": broadcast,
	"group": group, "cancel": cancel, "timeout-park": timeoutPark, "timers": timers,
	"uneven": uneven, "churn": churn, "bulk": bulk, "lines": lines, "udp": udp, "file": file,
	"tls-handshake": tlsHandshake, "tls-bulk": tlsBulk, "process": process,
	"conversation": conversation, "frames": frames, "file-write": fileWrite, "stat": stat,
	"file-uncached": fileUncached, "rwlock-read": rwlockRead, "rwlock-mixed": rwlockMixed,
	"snapshot": snapshot, "publish": publishSmall, "publish-large": publishLarge,
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(ok bool) {
	if !ok {
		panic("wrong result")
	}
}

func perOperation(start time.Time, operations int) float64 {
	return float64(time.Since(start)) / float64(operations)
}

// spawnAll runs count goroutines. The function that it returns waits and adds up their results.
func spawnAll(count int, body func(int) int) func() int {
	results := make([]int, count)
	var group sync.WaitGroup
	group.Add(count)
	for i := range count {
		go func() { results[i] = body(i); group.Done() }()
	}
	return func() (sum int) {
		group.Wait()
		for _, result := range results {
			sum += result
		}
		return sum
	}
}

// share divides total operations among count goroutines, and gives the time for one.
func share(count, total int, body func(id, operations int)) float64 {
	start := time.Now()
	spawnAll(count, func(id int) int { body(id, total/count); return 0 })()
	return perOperation(start, total/count*count)
}

func xorshift(x uint64) uint64 {
	x ^= x << 13
	x ^= x >> 7
	return x ^ x<<17
}

func main() {
	name := os.Args[1]
	runtime.GOMAXPROCS(must(strconv.Atoi(os.Args[2])))
	if name == "hog" {
		hog(os.Args[3])
	}
	scale = must(strconv.Atoi(os.Args[3]))
	if workloads[name] == nil {
		panic("no workload named " + name)
	}
	fmt.Printf("%s %.1f ns/op\n", name, workloads[name]())
}
