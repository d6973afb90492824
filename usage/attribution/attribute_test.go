package attribution_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"majordomus/usage"
	"majordomus/usage/attribution"
)

type events = []attribution.ReflogEvent

func toInstant(seconds float64) usage.Instant { return 1_800_000_000_000 + usage.Instant(seconds*1000) }

func newSwitch(branch string, seconds float64) attribution.ReflogEvent {
	return attribution.ReflogEvent{Time: toInstant(seconds), Kind: attribution.Switch, Branch: branch}
}

func newCommit(seconds float64) attribution.ReflogEvent {
	return attribution.ReflogEvent{Time: toInstant(seconds), Kind: attribution.Commit}
}

func newRename(old, name string, seconds float64) attribution.ReflogEvent {
	return attribution.ReflogEvent{Time: toInstant(seconds), Kind: attribution.Rename, OldBranch: old, Branch: name}
}

func newBinding(task, branch string, from float64, to usage.Instant) []attribution.Binding {
	return []attribution.Binding{{Task: usage.Task{Name: task, Kind: usage.KeyTask}, Branch: branch, From: toInstant(from), To: to}}
}

// formatResult returns the task, the method and, if the result is provisional, "open".
func formatResult(result attribution.Result) string {
	return strings.Join(strings.Fields(fmt.Sprint(result.Task, " ", result.Via, " ", map[bool]string{true: "open"}[result.IsProvisional])), " ")
}

// Every request is made at second 100.5, and the grace is 60 seconds.
func TestAttribute_Precedence(t *testing.T) {
	onCart, leadIn := events{newSwitch("main", 0), newSwitch("cart", 50)}, events{newSwitch("main", 0), newSwitch("cart", 150)}
	expired := attribution.ReflogEvent{Time: toInstant(0), Kind: attribution.Switch, Branch: "cart", Uncertain: true}
	for name, test := range map[string]struct {
		events                      events
		bindings                    []attribution.Binding
		declared, loggedBranch, dir string
		sessionEnd                  float64
		seen                        usage.Instant // of a removed worktree
		expected                    string
	}{
		"declared overrides all":        {events: onCart, bindings: newBinding("K", "cart", 60, 0), declared: "i12", expected: "I12 declared"},
		"started overrides the branch":  {events: onCart, bindings: newBinding("K", "cart", 60, 0), expected: "K started"},
		"started on the default":        {events: leadIn, bindings: newBinding("K", "main", 60, 0), expected: "K started"},
		"started later":                 {events: onCart, bindings: newBinding("K", "cart", 101, 0), expected: "cart reflog"},
		"finished earlier":              {events: onCart, bindings: newBinding("K", "cart", 60, toInstant(100)), expected: "cart reflog"},
		"started on another branch":     {events: onCart, bindings: newBinding("K", "main", 10, 0), expected: "cart reflog"},
		"a second start supersedes":     {events: onCart, bindings: append(newBinding("L", "cart", 70, 0), newBinding("K", "cart", 60, 0)...), expected: "L started"},
		"started, then renamed":         {events: append(onCart, newRename("cart", "till", 80)), bindings: newBinding("K", "cart", 60, 0), expected: "K started"},
		"started detached":              {events: events{newSwitch("", 0), newSwitch("main", 300)}, bindings: newBinding("K", "", 60, 0), expected: "K started"},
		"unknown is not detached":       {dir: "/elsewhere", bindings: newBinding("K", "", 60, 0), expected: "unattributed"},
		"git overrides a stale client":  {events: onCart, loggedBranch: "stale", expected: "cart reflog"},
		"the branch names an issue":     {events: events{newSwitch("i12-cart", 0)}, expected: "I12 reflog"},
		"renamed afterwards":            {events: append(onCart, newRename("cart", "i12", 200)), expected: "I12 reflog"},
		"no checkout in the reflog":     {expected: "head reflog"},
		"in the second of a switch":     {events: events{newSwitch("cart", 0), newSwitch("till", 100)}, loggedBranch: "cart", expected: "cart reflog"},
		"a second after a switch":       {events: events{newSwitch("cart", 0), newSwitch("till", 99)}, loggedBranch: "cart", expected: "till reflog"},
		"before the reflog":             {events: events{newSwitch("main", 200), newSwitch("till", 300)}, loggedBranch: "cart", expected: "cart client"},
		"before the reflog, renamed":    {events: events{newSwitch("cart", 200), newRename("cart", "till", 300)}, loggedBranch: "cart", expected: "till client"},
		"before the reflog, detached":   {events: events{newSwitch("main", 200), newSwitch("till", 300)}, loggedBranch: "HEAD", expected: "unattributed"},
		"entries have expired":          {events: events{expired}, loggedBranch: "till", expected: "till client"},
		"the directory is missing":      {events: onCart, dir: "/shop/gone", loggedBranch: "till", expected: "till client"},
		"the directory exists":          {events: onCart, dir: "/shop/src", loggedBranch: "till", expected: "cart reflog"},
		"removed, read since":           {events: onCart, seen: toInstant(200), loggedBranch: "till", expected: "cart reflog"},
		"removed, not read since":       {events: onCart, seen: toInstant(60), loggedBranch: "till", expected: "till client"},
		"lead-in within the grace":      {events: leadIn, expected: "cart lead-in"},
		"lead-in during the session":    {events: events{newSwitch("main", 0), newSwitch("cart", 900)}, sessionEnd: 1000, expected: "cart lead-in"},
		"lead-in to the next only":      {events: append(leadIn, newSwitch("till", 151)), expected: "cart lead-in"},
		"lead-in after a detached HEAD": {events: events{newSwitch("main", 0), newSwitch("", 110), newSwitch("cart", 120)}, expected: "cart lead-in"},
		"lead-in after a commit":        {events: events{newSwitch("main", 0), newCommit(90), newSwitch("cart", 150)}, expected: "cart lead-in"},
		"lead-in to what is started":    {events: leadIn, bindings: newBinding("K", "cart", 155, 0), expected: "K lead-in"},
		"a commit in between":           {events: events{newSwitch("main", 0), newCommit(120), newSwitch("cart", 150)}, expected: "unattributed"},
		"a switch past the grace":       {events: events{newSwitch("main", 0), newSwitch("cart", 161)}, expected: "unattributed open"},
		"no switch yet":                 {events: events{newSwitch("main", 0)}, expected: "unattributed open"},
		"no switch, and none can come":  {events: events{newSwitch("main", 0)}, seen: toInstant(200), expected: "unattributed"},
		"lead-in from a detached HEAD":  {events: events{newSwitch("", 0), newSwitch("cart", 150)}, expected: "cart lead-in"},
	} {
		a := attribution.Attributor{
			DefaultBranch: "main", IssueIDs: []string{"I12"}, Bindings: test.bindings, Grace: time.Minute,
			Worktrees: []attribution.Worktree{{Dir: "/shop", Branch: "head", Reflog: test.events, Removed: test.seen != 0, LastSeen: test.seen}},
			ProbeDir: func(dir string) attribution.DirState {
				return map[string]attribution.DirState{"/shop/gone": attribution.DirMissing}[dir]
			},
		}
		r := usage.Record{Dir: cmp.Or(test.dir, "/shop"), Branch: test.loggedBranch}
		r.Time, r.Labels = toInstant(100.5), &usage.Labels{Task: usage.Task{Name: test.declared}}
		w, _ := a.FindWorktree(r.Dir)
		if actual := formatResult(a.Attribute(&r, w, attribution.Session{LastRequest: toInstant(test.sessionEnd)})); actual != test.expected {
			t.Errorf("%s: actual %q, expected %q", name, actual, test.expected)
		}
	}
}

func TestMergeReflog_KeepsRequiredEvents(t *testing.T) {
	for name, test := range map[string]struct{ stored, read, expected events }{
		"stored events outlive expired entries": {
			events{newSwitch("a", 0), newSwitch("b", 10), newSwitch("c", 20)}, events{newSwitch("a", 0), newSwitch("c", 20), newSwitch("d", 30)},
			events{newSwitch("a", 0), newSwitch("b", 10), newSwitch("c", 20), newSwitch("d", 30)},
		},
		"the last second is read again": {
			events{newSwitch("a", 0), newSwitch("b", 10)}, events{newSwitch("a", 10), newSwitch("b", 10), newSwitch("c", 10)},
			events{newSwitch("a", 0), newSwitch("b", 10), newSwitch("c", 10)},
		},
		"a rename is read again": {
			events{newSwitch("a", 0), newRename("a", "b", 10)}, events{newSwitch("a", 10), newRename("a", "b", 10)},
			events{newSwitch("a", 0), newRename("a", "b", 10)},
		},
		"only a checkout's last commit matters": {
			events{newSwitch("a", 0), newCommit(5)}, events{newSwitch("a", 8), newCommit(9)},
			events{newSwitch("a", 0), newCommit(9)},
		},
		"nothing is read": {events{newSwitch("a", 0), newRename("a", "b", 10)}, nil, events{newSwitch("a", 0), newRename("a", "b", 10)}},
	} {
		if actual := attribution.MergeReflogEvents(test.stored, test.read); !slices.Equal(actual, test.expected) {
			t.Errorf("%s:\n actual %v\nwant %v", name, actual, test.expected)
		}
	}
}
