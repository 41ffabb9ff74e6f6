// A Go process to attach to. For each line that it reads, it works for a while and answers.
package main

import (
	"bufio"
	"fmt"
	"os"
	"syscall"
	"time"
)

var sink uint64

func used() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// It has no frame, so frame pointers pass over its caller.
//
//go:noinline
func leaf(x uint64) uint64 {
	for i := 0; i < 200000; i++ {
		x = x*6364136223846793005 + 1
	}
	return x
}

//go:noinline
func caller(until time.Duration) {
	for used() < until {
		sink = leaf(sink)
	}
}

// Together, its frames are larger than the copy of the stack.
//
//go:noinline
func descend(depth int, until time.Duration) byte {
	var room [4096]byte
	room[depth] = byte(sink)
	if depth == 0 {
		caller(until)
		return 0
	}
	return descend(depth-1, until) + room[sink%4096]
}

func main() {
	fmt.Println(int64(used()))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		done := make(chan byte)
		caller(used() + 150*time.Millisecond)
		go func() { done <- descend(30, used()+150*time.Millisecond) }()
		<-done
		fmt.Println(int64(used()))
	}
}
