package app

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"majordomus/internal/monitor"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
)

// UnmonitoredSession is a session of this clone that spent without calling an agent hook.
type UnmonitoredSession struct {
	ID, Agent   string
	LastRequest usage.Instant
	// Amount is the number of requests and their estimated cost, as text.
	Amount string
}

// ListUnmonitoredSessions returns the sessions that spent within maxAge without calling a hook, latest first.
// It returns none if the policy disables the hooks.
func ListUnmonitoredSessions(repo *Repo, maxAge time.Duration) ([]UnmonitoredSession, error) {
	return runSyncedTransaction(repo, state.Read, func(tx *Transaction) (sessions []UnmonitoredSession, err error) {
		inputs, err := tx.Workspace.LoadInputs()
		if err != nil || inputs.Policy.IsPaused() {
			return nil, err
		}
		from := tx.Now.Add(-maxAge)
		recent, err := readSource(inputs.Ledger, ledger.Filter{From: from})
		if err != nil {
			return nil, err
		}
		requestsBySession := map[string][]*usage.Request{}
		for request := range recent.Requests.Where(func(request *usage.Request) bool { return request.Time >= from }) {
			requestsBySession[request.Labels.Session] = append(requestsBySession[request.Labels.Session], request)
		}
		for _, id := range slices.Sorted(maps.Keys(requestsBySession)) {
			if !tx.Ingester.Sessions.HasWorktree(id) || monitor.HasCalledHook(repo.Repository.StateDir, id) {
				continue
			}
			last := slices.MaxFunc(requestsBySession[id], usage.CompareByTime)
			sessions = append(sessions, UnmonitoredSession{
				ID: id, Agent: last.Labels.Agent, LastRequest: last.Time, Amount: formatUsageAmount(inputs, requestsBySession[id]),
			})
		}
		slices.SortStableFunc(sessions, func(a, b UnmonitoredSession) int { return cmp.Compare(b.LastRequest, a.LastRequest) })
		return sessions, nil
	})
}
