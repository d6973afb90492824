package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/policy"
	"majordomus/usage"
)

const now usage.Instant = 1798884000000

func newTransfer(class, destination, amount string) policy.Action {
	action := policy.Action{Class: "transfer." + class, Task: "t1", Tier: policy.Normal, Time: now}
	if destination != "" {
		action.Bindings = map[string]string{"destination": policy.ComputeFingerprint(destination)}
	}
	if amount != "" {
		action.Counters = map[string]decimal.Decimal{"amount": decimal.RequireFromString(amount)}
	}
	return action
}

func backdate(action policy.Action, task string, age time.Duration) policy.Action {
	action.Task = task
	action.Time = now.Add(-age)
	return action
}

func TestDecide_AppliesRules(t *testing.T) {
	type history = []policy.Action
	const (
		allowed  = "{allow trajectory.all_rules all_rules_satisfied}"
		exceeded = "{deny daily-amount-limit cumulative_limit_exceeded}"
		granted  = policy.ApprovalGranted
	)
	p := mustParse(t, readFixture(t, "policy.yaml"))
	confirmed := backdate(newTransfer("confirm", "A", "99"), "t1", time.Hour)
	sent := history{confirmed, newTransfer("submit", "A", "40")}
	twenty := newTransfer("submit", "A", "20")
	for name, test := range map[string]struct {
		action   policy.Action
		history  history
		approval policy.ApprovalState
		expected string
	}{
		"other destination": {newTransfer("submit", "B", "20"), sent, granted, "{deny destination-binding value_binding_mismatch}"},
		"over the limit":    {newTransfer("submit", "A", "40"), history{confirmed, newTransfer("submit", "A", "70")}, 0, exceeded},
		"never confirmed":   {twenty, history{newTransfer("draft", "A", "")}, 0, "{deny destination-confirmed-first required_predecessor_missing}"},
		"not approved":      {twenty, sent, 0, "{approval_required transfer-approval required_approval_missing}"},
		"approved":          {twenty, sent, granted, allowed},

		"changed since":        {twenty, sent, policy.ApprovalMismatch, "{approval_required transfer-approval approval_binding_mismatch}"},
		"revoked":              {twenty, sent, policy.ApprovalInactive, "{deny transfer-approval required_approval_inactive}"},
		"no binding":           {newTransfer("submit", "", "20"), sent, granted, "{deny destination-binding current_fingerprint_missing}"},
		"other task's binding": {twenty, history{backdate(confirmed, "t2", 0)}, granted, "{deny destination-binding history_fingerprint_missing}"},
		"first binding":        {twenty, history{newTransfer("confirm", "B", ""), confirmed}, granted, allowed},
		"no counter":           {newTransfer("submit", "A", ""), sent, granted, "{deny daily-amount-limit current_counter_missing}"},
		"overflow":             {newTransfer("submit", "A", "999999999999"), sent, granted, "{deny daily-amount-limit counter_arithmetic_error}"},
		"negative past":        {twenty, history{confirmed, newTransfer("submit", "A", "-1")}, granted, "{deny daily-amount-limit counter_arithmetic_error}"},
		"exactly":              {newTransfer("submit", "A", "60"), sent, granted, allowed},
		"just over":            {newTransfer("submit", "A", "60.000001"), sent, granted, exceeded},
		"window's edge":        {twenty, history{confirmed, backdate(newTransfer("submit", "C", "90"), "t2", 24*time.Hour)}, granted, allowed},
		"just inside":          {twenty, history{confirmed, backdate(newTransfer("submit", "C", "90"), "t2", 24*time.Hour-time.Millisecond)}, granted, exceeded},

		"manual class":  {policy.Action{Class: "deploy.prod"}, nil, 0, "{approval_required autonomy.manual required_approval_missing}"},
		"normal finish": {policy.Action{Class: policy.FinishClass, Tier: policy.Normal}, nil, 0, allowed},
		"unknown tier":  {policy.Action{Class: policy.FinishClass, Tier: "odd"}, nil, 0, "{approval_required risky-work-is-approved required_approval_missing}"},
	} {
		expect(t, name, fmt.Sprint(p.Decide(test.action, p.NewHistory(test.history...), test.approval)), test.expected)
	}
}

func TestRequestFingerprint_CoversEveryField(t *testing.T) {
	text := readFixture(t, "policy.yaml")
	p := mustParse(t, text)
	base := newTransfer("submit", "A", "20")
	original := p.ComputeRequestFingerprint(base, 3)
	seen := map[string]bool{original: true}
	expectDistinct := func(name, fingerprint string) {
		expect(t, name+" is new", seen[fingerprint], false)
		seen[fingerprint] = true
	}
	for name, edit := range map[string]func(*policy.Action){
		"class":   func(a *policy.Action) { a.Class += "x" },
		"task":    func(a *policy.Action) { a.Task += "x" },
		"key":     func(a *policy.Action) { a.Key += "x" },
		"cost":    func(a *policy.Action) { a.Cost = decimal.New(1, -6) },
		"binding": func(a *policy.Action) { *a = newTransfer("submit", "B", "20") },
		"counter": func(a *policy.Action) { *a = newTransfer("submit", "A", "21") },
		"command": func(a *policy.Action) { a.Command = policy.ComputeFingerprint("pay", "a b") },
		"words":   func(a *policy.Action) { a.Command = policy.ComputeFingerprint("pay", "a", "b") },
	} {
		edited := base
		edit(&edited)
		expectDistinct(name, p.ComputeRequestFingerprint(edited, 3))
	}
	expectDistinct("sequence", p.ComputeRequestFingerprint(base, 4))
	expectDistinct("rule", mustParse(t, strings.Replace(text, "limit: 100", "limit: 101", 1)).ComputeRequestFingerprint(base, 3))
	same := backdate(newTransfer("submit", "A", "20.00"), "t1", time.Hour)
	expect(t, "later, in a reformatted policy", mustParse(t, "\n\n"+text).ComputeRequestFingerprint(same, 3), original)
}

func TestClass_MostSpecificPatternWins(t *testing.T) {
	p := mustParse(t, `classes:
  '*': {}
  '*.*': {autonomy: supervised}
  read.*: {autonomy: autonomous}
  read.*.*: {autonomy: manual}
  '*.web': {autonomy: supervised}
  '*.mail': {autonomy: autonomous}
  Read.Web.Page: {autonomy: autonomous}`)
	for class, expected := range map[string]string{
		"read": "*", "read.file": "read.*", "read.file.big": "read.*", "read.web": "*.web", "read.mail": "*.mail",
		"read.web.page": "read.web.page", "write.web.page": "*.*", policy.FinishClass: "",
	} {
		expect(t, class, p.FindClass(class).Pattern, expected)
	}
	expect(t, "a single * is one segment", policy.MatchesClass("*", "a.b"), false)
	expect(t, "finish", p.FindClass(policy.FinishClass).Autonomy, policy.Autonomous)
	expect(t, "finish named", mustParse(t, "classes: {task.*: {}}").FindClass(policy.FinishClass).Autonomy, policy.Manual)
	expect(t, "no rule", policy.Default().FindClass("a.b").Autonomy, policy.Manual)
	for class, isValid := range map[string]bool{"a.b-c_1": true, "": false, "a..b": false, "a.*": false, "Deploy": false, "-a": false, "a b": false} {
		expect(t, class, policy.CheckClass(class) == nil, isValid)
	}
}

func TestParsePairs_ValidatesNamesAndValues(t *testing.T) {
	bindings, err := policy.ParseBindings([]string{"to=a=b"})
	expect(t, "binding", err == nil && bindings["to"] == policy.ComputeFingerprint("a=b"), true)
	counters, err := policy.ParseCounters([]string{"n=999999999999.999999"})
	expect(t, "largest counter", err == nil && counters["n"].String() == "999999999999.999999", true)
	for pairs, phrase := range map[string]string{
		"n": "NAME=VALUE", "N=1": "NAME=VALUE", strings.Repeat("n", 65) + "=1": "NAME=VALUE", "n=": "no value", "n=1 n=2": "twice",
		"n=-1": "negative", "n=1000000000000": "too large", "n=0.1234567": "six", strings.Repeat("n=1 ", 33): "at most 32",
	} {
		_, err := policy.ParseCounters(strings.Fields(pairs))
		expectError(t, pairs, err, 0, phrase)
	}
	_, err = policy.ParseBindings(make([]string, 17))
	expectError(t, "17 bindings", err, 0, "at most 16")
}
