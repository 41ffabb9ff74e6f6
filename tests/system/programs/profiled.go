// Writes cpu.pprof, heap.pprof and mutex.pprof of itself to the current directory.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var kept [][]byte

// Small enough to be inlined.
func mix(n uint64) uint64 {
	return (n*6364136223846793005 + 1) / (n>>40 | 1) % (n | 3)
}

//go:noinline
func spin() (n uint64) {
	for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
		for i := uint64(0); i < 100000; i++ {
			n += mix(n + i)
		}
	}
	return n
}

func contend() {
	var lock sync.Mutex
	var done sync.WaitGroup
	for i := 0; i < 4; i++ {
		done.Add(1)
		go func() {
			defer done.Done()
			lock.Lock()
			time.Sleep(5 * time.Millisecond)
			lock.Unlock()
		}()
	}
	done.Wait()
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func create(name string) *os.File {
	file, err := os.Create(name + ".pprof")
	must(err)
	return file
}

func main() {
	runtime.SetMutexProfileFraction(1)
	must(pprof.StartCPUProfile(create("cpu")))
	pprof.Do(context.Background(), pprof.Labels("route", "café"), func(context.Context) { spin() })
	pprof.StopCPUProfile()
	for i := 0; i < 20; i++ {
		kept = append(kept, make([]byte, 1<<20))
	}
	contend()
	runtime.GC()
	for _, name := range []string{"heap", "mutex"} {
		must(pprof.Lookup(name).WriteTo(create(name), 0))
	}
}
