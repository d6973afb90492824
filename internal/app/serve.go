package app

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"majordomus/internal/otlpserver"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/usage"
	"majordomus/usage/coverage"
)

// heartbeatInterval is how often the uptime is saved, and so the most that is lost if the receiver is killed.
const heartbeatInterval = time.Minute

// Serve stores the telemetry received on listener until ctx is done. It calls onReady after the first successful write.
func Serve(ctx context.Context, env Env, listener net.Listener, onReady func()) (result.Serve, error) {
	startedAt, err := env.Now()
	if err != nil {
		return result.Serve{}, err
	}
	recorder := &telemetryRecorder{env: env, startedAt: startedAt}
	if err := recorder.saveRecords(usage.ParseResult{}); err != nil {
		return result.Serve{}, err
	}
	onReady()
	saveOrWarn := func(parsed usage.ParseResult) error {
		err := recorder.saveRecords(parsed)
		if err != nil {
			env.Warn("cannot store telemetry: " + err.Error())
		}
		return err
	}
	stopped := make(chan error, 1)
	ticks := time.Tick(heartbeatInterval)
	go func() { stopped <- otlpserver.Serve(ctx, listener, saveOrWarn) }()
	for {
		select {
		case <-ticks:
			_ = saveOrWarn(usage.ParseResult{}) // already reported; the next heartbeat covers this interval
		case err := <-stopped:
			err = errors.Join(err, recorder.saveRecords(usage.ParseResult{}))
			recorder.mu.Lock()
			defer recorder.mu.Unlock()
			return recorder.totals, err
		}
	}
}

// telemetryRecorder stores the telemetry of one Serve call and counts it.
type telemetryRecorder struct {
	env       Env
	startedAt usage.Instant

	mu     sync.Mutex
	totals result.Serve
}

// saveRecords stores parsed and the uptime so far.
func (r *telemetryRecorder) saveRecords(parsed usage.ParseResult) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var foreignCount int
	err := withReopenedTransaction(r.env, state.Write, func(tx *Transaction) error {
		// The period must not be empty, even if the clock has not advanced.
		err := tx.Ingester.IngestTelemetry(parsed, coverage.Period{From: r.startedAt, To: max(tx.Now, r.startedAt.Add(10*time.Millisecond))})
		foreignCount = tx.Ingester.Summary.ForeignCount
		return err
	})
	if err != nil {
		return err
	}
	r.totals.RequestCount += len(parsed.Records) - foreignCount
	r.totals.ForeignCount += foreignCount
	r.totals.UnparsedCount += len(parsed.Unread)
	for _, unparsed := range parsed.Unread {
		r.env.Warn("an event from " + unparsed.Agent + " may contain usage but could not be parsed: " + unparsed.Reason)
	}
	return nil
}
