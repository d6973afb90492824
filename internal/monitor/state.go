package monitor

import (
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/goccy/go-json"
	"github.com/gofrs/flock"
	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/economics/prices"
	"majordomus/internal/analytics/drivers"
	"majordomus/internal/logscan"
	"majordomus/internal/state"
	"majordomus/policy"
	"majordomus/usage"
)

// sharedState is what the hooks of all sessions in a clone share between evaluations.
// It is a cache: losing it costs one evaluation and a repeated notice, so its I/O errors are ignored.
type sharedState struct {
	// Counters never decrease, and grow by at least what the sessions spend.
	Counters map[policy.Measure]decimal.Decimal `json:"meter"`
	// Unsaved contains the sessions whose usage is in Counters but not yet in the store.
	Unsaved map[string]sessionLogs `json:"unsaved"`
	// StoreVersion is the version of the store's file after the hooks last wrote it. Epoch changes when anything else has.
	StoreVersion string `json:"store"`
	Epoch        string `json:"epoch"`
	// LastCalls contains the last hook call from each worktree.
	LastCalls map[string]hookCall `json:"latest"`

	dir       string
	storePath string
	// lock is nil if it could not be acquired. Then nothing is saved.
	lock *flock.Flock
}

type sessionLogs struct {
	Agent string   `json:"agent"`
	Logs  []string `json:"logs"`
}

type hookCall struct {
	Session string        `json:"session"`
	Time    usage.Instant `json:"at"`
}

// getActiveSession returns the session of the call, or "" if the call is more than an hour old.
func (c hookCall) getActiveSession(now usage.Instant) string {
	if now > c.Time.Add(time.Hour) {
		return ""
	}
	return c.Session
}

// openSharedState locks and loads the state. Its lock must be taken before the store's.
// If the lock is busy or stateDir is read-only, it gets a new epoch and is not saved, so the call evaluates in full.
func openSharedState(stateDir string) *sharedState {
	dir := filepath.Join(stateDir, "agents")
	_ = os.MkdirAll(filepath.Join(dir, "sessions"), state.DirMode)
	const lockTimeout = 2 * time.Second
	lock, err := state.AcquireLock(dir, lockTimeout)
	if err != nil {
		lock = nil
	}
	s := &sharedState{}
	if !readJSON(filepath.Join(dir, "meter"), s) || s.Counters == nil || s.Unsaved == nil || s.LastCalls == nil {
		s = &sharedState{Counters: map[policy.Measure]decimal.Decimal{}, Unsaved: map[string]sessionLogs{}, LastCalls: map[string]hookCall{}}
	}
	s.dir = dir
	s.lock = lock
	s.storePath = state.GetStorePath(stateDir)
	if version := state.GetFileVersion(s.storePath); s.StoreVersion != version || s.Epoch == "" || lock == nil {
		s.StoreVersion = version
		s.Epoch = rand.Text()
	}
	return s
}

// close saves and unlocks the state.
func (s *sharedState) close() {
	if s.lock != nil {
		writeJSON(filepath.Join(s.dir, "meter"), s)
		_ = s.lock.Close()
	}
}

// markSaved records that the store has all usage in the counters.
func (s *sharedState) markSaved() {
	clear(s.Unsaved)
	s.StoreVersion = state.GetFileVersion(s.storePath)
}

func (s *sharedState) getSessionPath(id string) string {
	return filepath.Join(s.dir, "sessions", state.HashFileName(id))
}

func (s *sharedState) hasSession(id string) bool {
	return state.GetFileVersion(s.getSessionPath(id)) != ""
}

func (s *sharedState) loadSession(id string) *sessionState {
	session := &sessionState{id: id}
	if !readJSON(s.getSessionPath(id), session) || session.Cursors == nil || session.Notified == nil {
		return &sessionState{id: id, Cursors: logscan.Cursors{}, Notified: map[string]bool{}}
	}
	return session
}

func (s *sharedState) saveSession(session *sessionState) {
	if s.lock != nil {
		writeJSON(s.getSessionPath(session.id), session)
	}
}

// pruneExpired deletes the sessions that are too old to be resumed, and the calls from removed worktrees.
func (s *sharedState) pruneExpired() {
	const sessionTTL = 30 * 24 * time.Hour
	dir := filepath.Join(s.dir, "sessions")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > sessionTTL {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	maps.DeleteFunc(s.LastCalls, func(root string, _ hookCall) bool { return state.GetFileVersion(root) == "" })
}

// countNewUsage adds the new records in the logs of session to the counters.
// It invalidates the session's cache if the logs contain usage that cannot be measured.
func (s *sharedState) countNewUsage(session *sessionState, options SessionOptions, priceList *prices.List) error {
	session.Agent = options.Agent
	session.Logs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(session.Logs, options.Logs))))
	found, err := logscan.ScanRoots(session.Agent, session.Logs, session.Cursors)
	if err != nil || len(found.Files) == 0 {
		return err
	}
	maps.Copy(session.Cursors, found.UpdatedCursors)
	s.Unsaved[session.id] = sessionLogs{session.Agent, session.Logs}
	isMeasurable := true
	tally := economics.NewTally(priceList)
	var records []*usage.Record
	for _, file := range found.Files {
		isMeasurable = isMeasurable && len(file.Unread) == 0
		for i := range file.Records {
			tally.Add(&file.Records[i].Request)
			records = append(records, &file.Records[i])
		}
	}
	session.PromptCache.AddRecords(records)
	spend := tally.Spend()
	for _, measure := range []policy.Measure{policy.Tokens, policy.FreshTokens, policy.OutputTokens} {
		s.Counters[measure] = s.Counters[measure].Add(economics.MeasureTokens(measure, spend.Reported.Tokens.Plus(spend.Guessed.Tokens)))
	}
	estimated, _ := spend.Estimated.Amount()
	assumed, _ := spend.Assumed.Amount()
	billed, _ := spend.Billed.Amount()
	s.Counters[policy.Dollars] = s.Counters[policy.Dollars].Add(decimal.Max(estimated.Add(assumed), billed))
	session.LastRequest = max(session.LastRequest, spend.Last)
	for _, model := range spend.UnpricedModels {
		if !slices.Contains(session.UnpricedModels, model) {
			session.UnpricedModels = append(session.UnpricedModels, model)
			isMeasurable = false
		}
	}
	if !isMeasurable || spend.UncountedCount > 0 {
		session.Cache = evaluationCache{}
	}
	return nil
}

// sessionState is the state of one session between the calls of its hook.
type sessionState struct {
	Agent string   `json:"agent"`
	Logs  []string `json:"logs"`
	// Cursors track what is in the counters. The store has its own cursors, which lag behind.
	Cursors        logscan.Cursors     `json:"cursors"`
	LastRequest    usage.Instant       `json:"last,omitzero"`
	UnpricedModels []string            `json:"unpriced"`
	PromptCache    drivers.PromptCache `json:"prompt_cache,omitzero"`
	// Notified is the set of threshold keys that each thread was notified of. Those of a sub-agent end with its ID.
	Notified map[string]bool `json:"told"`
	// ReportedError is the last error that the user was shown.
	ReportedError string `json:"error,omitempty"`
	// IsStopped is set if the last call ended a turn. WrapUpCount counts the calls that were allowed over the limit.
	IsStopped   bool `json:"stopped,omitempty"`
	WrapUpCount int  `json:"wrap_ups,omitempty"`

	// The remaining fields are results of the last evaluation.
	Cache             evaluationCache `json:"leeway"`
	IssuePath         string          `json:"issue"`
	ReachedThresholds []string        `json:"reached"`
	HasRefusingLimit  bool            `json:"refusing"`

	id string
}

// applyVerdicts updates the session from a successful evaluation.
func (s *sessionState) applyVerdicts(verdicts []economics.Verdict) {
	s.HasRefusingLimit = slices.ContainsFunc(verdicts, func(verdict economics.Verdict) bool { return verdict.Limit.Mode == policy.Refuse })
	s.ReportedError = ""
	s.ReachedThresholds = nil
	for _, verdict := range verdicts {
		s.ReachedThresholds = append(s.ReachedThresholds, listReachedThresholds(verdict)...)
	}
}

// hasUnsentNotice reports whether the last evaluation reached a threshold that the thread of subagent was not notified of.
func (s *sessionState) hasUnsentNotice(subagent string) bool {
	return slices.ContainsFunc(s.ReachedThresholds, func(key string) bool { return !s.Notified[key+subagent] })
}

// takeNotices returns the verdicts with thresholds that are new to the thread of subagent, and marks them as sent.
// isUserNotified is true if other threads received all of them.
func (s *sessionState) takeNotices(verdicts []economics.Verdict, subagent string) (notices []economics.Verdict, isUserNotified bool) {
	const userSuffix = " (user)"
	isUserNotified = true
	for _, verdict := range verdicts {
		keys := listReachedThresholds(verdict)
		if slices.ContainsFunc(keys, func(key string) bool { return !s.Notified[key+subagent] }) {
			notices = append(notices, verdict)
		}
		for _, key := range keys {
			isUserNotified = isUserNotified && s.Notified[key+userSuffix]
			s.Notified[key+subagent] = true
			s.Notified[key+userSuffix] = true
		}
	}
	return notices, isUserNotified
}

// applyStop records whether this call ends the turn, and reports whether it may run although the session is over a limit.
func (s *sessionState) applyStop(isOverLimit bool, options SessionOptions) (allowsWrapUp bool) {
	allowsWrapUp = isOverLimit && options.IsWrapUp != nil && s.WrapUpCount < maxWrapUpCalls && options.IsWrapUp()
	if allowsWrapUp {
		s.WrapUpCount++
	} else if !isOverLimit {
		s.WrapUpCount = 0
	}
	// A forced evaluation precedes a turn, and the agent prints why it refused a prompt.
	s.IsStopped = isOverLimit && !allowsWrapUp && !options.ForceEvaluation
	return allowsWrapUp
}

func readJSON[T any](path string, value *T) (ok bool) {
	data, err := os.ReadFile(path)
	return err == nil && json.Unmarshal(data, value) == nil
}

// writeJSON overwrites path in place, because a rename makes some file systems sync. A torn file is only a cache miss.
func writeJSON[T any](path string, value *T) {
	data, err := json.Marshal(value)
	if err != nil {
		return
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, state.FileMode)
	if err != nil {
		return
	}
	defer file.Close()
	if _, err := file.Write(data); err == nil {
		_ = file.Truncate(int64(len(data)))
	}
}
