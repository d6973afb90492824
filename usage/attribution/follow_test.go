package attribution_test

import (
	"testing"
	"time"

	"majordomus/usage"
	"majordomus/usage/attribution"
)

func newSwitchToNew(branch string, seconds float64) attribution.ReflogEvent {
	event := newSwitch(branch, seconds)
	event.BranchState = attribution.BranchNew
	event.KeepsHead = true
	return event
}

func newSwitchToExisting(branch string, seconds float64) attribution.ReflogEvent {
	event := newSwitch(branch, seconds)
	event.BranchState = attribution.BranchHasCommits
	return event
}

// The request under test is made at second 100, and the grace is 60 seconds.
func TestAttribute_FollowsWorkToItsBranch(t *testing.T) {
	main, detached, draft := newSwitch("main", 0), newSwitch("", 0), newSwitchToNew("draft", 0)
	for name, test := range map[string]struct {
		events events
		// laterRequests and editTimes are in seconds.
		laterRequests, editTimes []float64
		expected                 string
	}{
		"new branch within the grace":        {events: events{main, newSwitchToNew("cart", 150)}, expected: "cart lead-in open"},
		"new branch, the session continues":  {events: events{main, newSwitchToNew("i12", 900)}, laterRequests: []float64{950}, expected: "I12 lead-in"},
		"new branch, a file came along":      {events: events{main, newSwitchToNew("i12", 900)}, editTimes: []float64{155}, expected: "I12 lead-in"},
		"new branch, unrelated files":        {events: events{main, newSwitchToNew("i12", 900)}, editTimes: []float64{30, 170}, expected: "unattributed open"},
		"the session resumes elsewhere":      {events: events{main, newSwitchToNew("cart", 900), newCommit(910), newSwitch("main", 920)}, laterRequests: []float64{950}, expected: "unattributed"},
		"existing branch within the grace":   {events: events{main, newSwitchToExisting("cart", 110)}, editTimes: []float64{100}, expected: "unattributed open"},
		"existing branch, session continues": {events: events{main, newSwitchToExisting("cart", 900)}, laterRequests: []float64{950}, expected: "cart lead-in"},
		"past a branch under review":         {events: events{main, newSwitchToExisting("review", 110), newSwitchToNew("i12", 120)}, expected: "I12 lead-in"},
		"from a branch without commits":      {events: events{draft, newSwitchToNew("cart", 150), newCommit(160)}, expected: "cart lead-in"},
		"through a branch without commits":   {events: events{main, newSwitchToNew("draft", 110), newSwitchToNew("i12", 120)}, expected: "I12 lead-in"},
		"not from a branch with a commit":    {events: events{draft, newCommit(50), newSwitchToNew("cart", 150)}, expected: "draft reflog"},
		"not from an existing branch":        {events: events{newSwitchToExisting("draft", 0), newSwitchToNew("cart", 150)}, expected: "draft reflog"},
		"not from an issue's branch":         {events: events{newSwitchToNew("i12", 0), newSwitchToNew("cart", 150)}, expected: "I12 reflog"},
		"not through the default branch":     {events: events{draft, newSwitch("main", 110), newSwitchToNew("cart", 120)}, laterRequests: []float64{130}, expected: "draft reflog open"},
		"through the default, with a file":   {events: events{draft, newSwitch("main", 110), newSwitchToNew("i12", 120)}, editTimes: []float64{100}, expected: "I12 lead-in"},
		"back on the original branch":        {events: events{draft, newSwitchToNew("cart", 110), newSwitchToNew("draft", 900), newCommit(910)}, expected: "draft reflog"},
		"detached commits come along":        {events: events{detached, newCommit(200), newSwitchToNew("cart", 900)}, expected: "cart lead-in"},
		"detached commits stay behind":       {events: events{detached, newCommit(110), newSwitchToExisting("cart", 120)}, laterRequests: []float64{130}, expected: "unattributed"},
		"a commit on the default branch":     {events: events{main, newCommit(110), newSwitchToNew("cart", 120)}, laterRequests: []float64{130}, expected: "unattributed"},
	} {
		attributor := attribution.Attributor{
			DefaultBranch: "main", IssueIDs: []string{"I12"}, Grace: time.Minute,
			Worktrees: []attribution.Worktree{{Dir: "/shop", Branch: "main", Reflog: test.events}},
			ReadEditTimes: func(*attribution.Worktree, attribution.ReflogEvent) (editTimes []usage.Instant) {
				for _, seconds := range test.editTimes {
					editTimes = append(editTimes, toInstant(seconds))
				}
				return editTimes
			},
		}
		worktree := &attributor.Worktrees[0]
		newRecord := func(seconds float64) *usage.Record {
			return &usage.Record{Dir: "/shop", Time: toInstant(seconds), Labels: &usage.Labels{}}
		}
		session := attribution.Session{FirstRequest: toInstant(100)}
		for _, seconds := range append([]float64{100}, test.laterRequests...) {
			session.Visits = attribution.AddVisit(session.Visits, attributor.NewVisit(newRecord(seconds), worktree))
			session.LastRequest = toInstant(seconds)
		}
		if actual := formatResult(attributor.Attribute(newRecord(100), worktree, session)); actual != test.expected {
			t.Errorf("%s: actual %q, expected %q", name, actual, test.expected)
		}
	}
}

func TestFindRootVisit_SelectsTheLatestAtThatTime(t *testing.T) {
	session := attribution.Session{Visits: []attribution.Visit{
		{Dir: "/a", From: 10, To: 90}, {Dir: "/b", From: 40, To: 50}, {Dir: "/subagent", From: 60, To: 99, IsSubagent: true},
	}}
	for timestamp, expected := range map[usage.Instant]string{5: "/a", 20: "/a", 45: "/b", 95: "/a"} {
		if visit, _ := session.FindRootVisit(timestamp); visit.Dir != expected {
			t.Errorf("at %d: actual %q, expected %q", timestamp, visit.Dir, expected)
		}
	}
}
