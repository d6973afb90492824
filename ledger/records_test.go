package ledger_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"majordomus/ledger"
)

// A worker that outlives Each would read from a git pack that the caller has unmapped.
func TestEach_WaitsForWorkersAfterError(t *testing.T) {
	var activeReads atomic.Int32
	file := buildFile(validLine)
	segments := make([]ledger.Segment, 200)
	for i := range segments {
		segments[i] = ledger.Segment{Name: file.Name, Read: func() ([]byte, error) {
			activeReads.Add(1)
			defer activeReads.Add(-1)
			time.Sleep(time.Duration(min(i, 5)) * 5 * time.Millisecond)
			return file.Data, nil
		}}
	}
	expected := errors.New("stop")
	err := ledger.VisitSegments(segments, func(ledger.Name, ledger.Content, *ledger.Corruption) error {
		for activeReads.Load() == 0 {
			time.Sleep(time.Millisecond)
		}
		return expected
	})
	if count := activeReads.Load(); count != 0 || !errors.Is(err, expected) {
		t.Errorf("Each returned %v with %d reads in progress", err, count)
	}
}
