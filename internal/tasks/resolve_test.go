package tasks_test

import (
	"errors"
	"regexp"
	"slices"
	"testing"

	"majordomus/internal/tasks"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

func newShopNamer() *attribution.TaskResolver {
	return &attribution.TaskResolver{DefaultBranch: "main", IssueIDs: []string{"I0001"}, Tickets: attribution.Tickets{Pattern: attribution.NewTicketPattern(regexp.MustCompile(`SHOP-\d+`))}}
}

func TestResolver_Lookup(t *testing.T) {
	resolver := tasks.Resolver{
		Namer: newShopNamer(), Bindings: []attribution.Binding{{Task: newKeyTask("started")}},
		IsLocalBranch: func(name string) bool { return name == "cart" || name == "main" },
	}
	for name, expected := range map[string]struct {
		task    usage.Task
		isKnown bool
	}{
		"i0001":       {usage.Task{Name: "I0001", Kind: usage.IssueTask}, true},
		"feat/SHOP-7": {newKeyTask("SHOP-7"), true},
		"started":     {newKeyTask("started"), true},
		"cart":        {usage.Task{Name: "cart", Kind: usage.BranchTask}, true},
		"main":        {newKeyTask("main"), false},
		"typo":        {newKeyTask("typo"), false},
	} {
		if task, isKnown := resolver.Lookup(name); task != expected.task || isKnown != expected.isKnown {
			t.Errorf("Lookup(%q) = %#v, %v, expected %+v", name, task, isKnown, expected)
		}
	}
	if actual := resolver.Canonicalize(usage.Task{Name: "feat/SHOP-7", Kind: usage.BranchTask}); actual != newKeyTask("SHOP-7") {
		t.Errorf("Canonicalize = %#v, expected the key SHOP-7", actual)
	}
}

func TestResolveName_ConsultsSourcesInOrder(t *testing.T) {
	files, err := ledger.Encode(slices.Values([]*usage.Request{}), []ledger.Event{newStartEvent("recorded", "cart", 1_798_848_000_000)})
	if err != nil {
		t.Fatal(err)
	}
	for description, test := range map[string]struct {
		name         string
		allowNew     bool
		hasNoPattern bool
		plan         *issues.Plan
		branchErr    error
		expected     usage.TaskKind // empty for an error
	}{
		"issue":                   {name: "I0001", expected: usage.IssueTask},
		"key pattern":             {name: "SHOP-7", expected: usage.KeyTask},
		"ledger before branch":    {name: "recorded", expected: usage.KeyTask},
		"branch":                  {name: "cart", expected: usage.BranchTask},
		"unknown":                 {name: "typo"},
		"new key":                 {name: "typo", allowNew: true, hasNoPattern: true, expected: usage.KeyTask},
		"mistyped ticket":         {name: "SOHP-7", allowNew: true},
		"new key with a plan":     {name: "typo", allowNew: true, plan: issues.NewPlan(nil)},
		"invalid":                 {name: "a\nb", allowNew: true},
		"branches are unreadable": {name: "typo", allowNew: true, branchErr: errors.New("I/O error")},
	} {
		namer := newShopNamer()
		if test.hasNoPattern {
			namer.Tickets.Pattern = nil
		}
		task, err := tasks.ResolveName(tasks.NameSources{
			Namer: namer, Ledger: ledger.NewSegments(files),
			ListBranches: func() ([]string, error) { return []string{"cart", "recorded"}, test.branchErr },
			LoadPlan:     func() (*issues.Plan, error) { return test.plan, nil },
		}, test.name, test.allowNew)
		if (err != nil) != (test.expected == "") || err == nil && task.Kind != test.expected {
			t.Errorf("%s: ResolveName = %#v, %v, expected kind %q", description, task, err, test.expected)
		}
	}
}

func TestResolveStartName_RequiresIssueOnlyWithPlan(t *testing.T) {
	for _, test := range []struct {
		name    string
		plan    *issues.Plan
		isError bool
	}{{"anything", nil, false}, {"SHOP-7", issues.NewPlan(nil), false}, {"anything", issues.NewPlan(nil), true}, {"a\nb", nil, true}} {
		if _, _, err := tasks.ResolveStartName(newShopNamer(), test.plan, test.name); (err != nil) != test.isError {
			t.Errorf("ResolveStartName(%q) with plan %v: error = %v", test.name, test.plan != nil, err)
		}
	}
}
