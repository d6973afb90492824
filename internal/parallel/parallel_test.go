package parallel_test

import (
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"majordomus/internal/parallel"
)

func TestFor_VisitsEachIndexOnce(t *testing.T) {
	visitCounts := make([]int, 1000)
	err := parallel.For(len(visitCounts), func(index int) error {
		visitCounts[index]++
		return nil
	})
	if err != nil || slices.Min(visitCounts) != 1 || slices.Max(visitCounts) != 1 {
		t.Errorf("For = %v with visit counts %v, expected one visit each", err, visitCounts)
	}
}

func TestFor_StopsAfterErrorAndWaitsForRunningCalls(t *testing.T) {
	const workerCount = 4
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(workerCount))
	synctest.Test(t, func(t *testing.T) {
		expectedErr := errors.New("index 0 failed")
		var finishedCount atomic.Int64
		err := parallel.For(1000, func(index int) error {
			defer finishedCount.Add(1)
			if index == 0 {
				time.Sleep(time.Second)
				return expectedErr
			}
			time.Sleep(time.Minute)
			return nil
		})
		if !errors.Is(err, expectedErr) || finishedCount.Load() != workerCount {
			t.Errorf("For = %v after %d calls, expected %v after %d", err, finishedCount.Load(), expectedErr, workerCount)
		}
	})
}
