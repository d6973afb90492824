package policy

import (
	"cmp"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// Rule is a condition on the actions of a class. It is enforced in every mode.
// Each of its binding, counter, predecessor and approval that is set must be satisfied.
type Rule struct {
	ID string
	// Class is a class pattern.
	Class string
	// Tier, if set, restricts the rule to actions of that tier and above.
	Tier Tier

	// BindingName names a value that must equal the first value that the task bound to that name.
	BindingName string
	// Counter names a sum over the class's actions that must not exceed Limit. The sum
	// covers all tasks within Window, or only the action's task if Window is zero.
	Counter string
	Limit   decimal.Decimal
	Window  time.Duration
	// Predecessor is a class pattern that an earlier action of the task must match.
	Predecessor      string
	RequiresApproval bool

	Line int
}

// ListRules returns the rules that apply to action, in file order.
func (p *Policy) ListRules(action Action) []Rule {
	var rules []Rule
	for _, rule := range p.Rules {
		if rule.appliesTo(action) {
			rules = append(rules, rule)
		}
	}
	return rules
}

func (r Rule) appliesTo(action Action) bool {
	return MatchesClass(r.Class, action.Class) && (r.Tier == "" || action.Tier.IsAtLeast(r.Tier))
}

// FindMaxCounterWindow returns the longest window of any rule, which is how long other tasks' actions matter.
func (p *Policy) FindMaxCounterWindow() time.Duration {
	var longest time.Duration
	for _, rule := range p.Rules {
		longest = max(longest, rule.Window)
	}
	return longest
}

func parseRuleID(id string) (string, error) { return id, checkName(strings.ToLower(id)) }

func parseWindow(text string) (time.Duration, error) {
	window, err := parse.Duration(text)
	if err == nil && window < time.Millisecond {
		return 0, finding.Errorf("the window %.40q is empty", text).WithFix("write a duration such as 24h, or remove the key to count the entire task")
	}
	return window, err
}

// checkKeys checks the constraints between the keys of n, from which r was decoded.
func (r Rule) checkKeys(n node) {
	if r.Counter != "" || r.Window != 0 || n.getChild("limit").isPresent() {
		n.requireKey("counter")
		n.requireKey("limit")
	}
	if r.BindingName == "" && r.Counter == "" && r.Predecessor == "" && !r.RequiresApproval {
		n.failf("add binds, counter, after or approval", "the rule %q has no conditions", r.ID)
	}
}

// findDenial returns the reason why the rule at ruleIndex denies action, or "".
func (h *History) findDenial(ruleIndex int, action Action) Reason {
	rule := h.rules[ruleIndex]
	task := h.byTask[ruleTask{ruleIndex, action.Task}]
	reason := cmp.Or(rule.checkBinding(action, task.firstBinding), rule.checkCounter(action, h.sumCounter(ruleIndex, action)))
	if reason == "" && rule.Predecessor != "" && !task.hasPredecessor {
		return RequiredPredecessorMissing
	}
	return reason
}

func (r Rule) checkBinding(action Action, firstBinding string) Reason {
	switch {
	case r.BindingName == "":
	case action.Bindings[r.BindingName] == "":
		return CurrentFingerprintMissing
	case firstBinding == "":
		return HistoryFingerprintMissing
	case firstBinding != action.Bindings[r.BindingName]:
		return ValueBindingMismatch
	}
	return ""
}

func (r Rule) checkCounter(action Action, past counterSum) Reason {
	if r.Counter == "" {
		return ""
	}
	count, ok := action.Counters[r.Counter]
	if !ok {
		return CurrentCounterMissing
	}
	switch sum := past.addSum(newCounterSum(count)); {
	case sum.invalidCount > 0 || !isValidCounter(sum.total):
		return CounterArithmeticError
	case sum.total.GreaterThan(r.Limit):
		return CumulativeLimitExceeded
	}
	return ""
}
