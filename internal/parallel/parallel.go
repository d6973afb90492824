// Package parallel runs independent calls on all CPUs.
package parallel

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// For calls fn for each index from 0 to count-1, on up to GOMAXPROCS goroutines. After an
// error it starts no further calls. It waits for the calls in progress and returns the first error.
func For(count int, fn func(index int) error) error {
	if count == 1 {
		return fn(0)
	}
	var group errgroup.Group
	var startedCount atomic.Int64
	for range min(runtime.GOMAXPROCS(0), count) {
		group.Go(func() error {
			for {
				index := int(startedCount.Add(1)) - 1
				if index >= count {
					return nil
				}
				if err := fn(index); err != nil {
					startedCount.Store(int64(count)) // leaves no index for the other workers
					return err
				}
			}
		})
	}
	return group.Wait()
}

// Stream calls produce for each index from 0 to count-1 in parallel, and consume with each result in order. Each goroutine
// runs at most readAhead results ahead. Stream returns the first error, and only after every goroutine has stopped.
func Stream[T any](count, readAhead int, produce func(index int) (T, error), consume func(index int, value T) error) error {
	type result struct {
		value T
		err   error
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	results := make([]chan result, min(runtime.GOMAXPROCS(0), count))
	for worker := range results {
		results[worker] = make(chan result, readAhead)
		workers.Go(func() {
			for i := worker; i < count && ctx.Err() == nil; i += len(results) {
				value, err := produce(i)
				select {
				case results[worker] <- result{value, err}:
				case <-ctx.Done():
				}
			}
		})
	}
	for i := range count {
		next := <-results[i%len(results)]
		if next.err != nil {
			return next.err
		}
		if err := consume(i, next.value); err != nil {
			return err
		}
	}
	return nil
}
