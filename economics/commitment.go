package economics

import (
	"github.com/shopspring/decimal"

	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// Commitment is the cost that an action declared when it was authorised.
// The action's outcome neither adds to it nor refunds it.
type Commitment struct {
	Time        usage.Instant
	Task, Class string
	// Author is the digest of the person who asked for the action, or empty.
	Author string
	// Key links a start to its grant, unless it is empty.
	Key    string
	Cost   decimal.Decimal
	Tokens int64
	Grant  bool

	// inOtherClass marks a grant that was charged to another class.
	inOtherClass bool
}

// FilterByClass returns the commitments of all classes that match pattern. Other
// classes' grants are kept but not summed, so that their starts are not charged again.
func FilterByClass(commitments []Commitment, pattern string) []Commitment {
	var matching []Commitment
	for _, c := range commitments {
		c.inOtherClass = c.Class == "" || !policy.MatchesClass(pattern, c.Class)
		if c.Grant || !c.inOtherClass {
			matching = append(matching, c)
		}
	}
	return matching
}

// ListCommitments returns the grants and starts among events. A second grant of
// one request, such as one that adds a signature, is skipped.
func ListCommitments(events []ledger.Event) []Commitment {
	var commitments []Commitment
	granted := map[string]bool{}
	for _, e := range events {
		grant := e.Kind == ledger.ApprovalGranted
		if !grant && e.Kind != ledger.ExecutionStarted || grant && e.Action.Answer > 0 && granted[e.Action.Request] {
			continue
		}
		granted[e.Action.Request] = granted[e.Action.Request] || grant
		commitments = append(commitments, Commitment{
			Time: e.Time, Task: e.Task, Author: e.Author, Class: e.Action.Class, Key: e.Action.Request,
			Cost: e.Action.Cost, Tokens: e.Action.Tokens, Grant: grant,
		})
	}
	return commitments
}

// commitmentAmount is the sum of some commitments.
type commitmentAmount struct {
	cost, tokens decimal.Decimal
	actionCount  int
}

// add adds other to a if sign is 1, and subtracts it if sign is -1.
func (a *commitmentAmount) add(other commitmentAmount, sign int) {
	factor := decimal.NewFromInt(int64(sign))
	a.cost = a.cost.Add(other.cost.Mul(factor))
	a.tokens = a.tokens.Add(other.tokens.Mul(factor))
	a.actionCount += sign * other.actionCount
}

// commitmentTotal is the sum of the commitments of one window. A start is not charged if a grant there has the same key.
type commitmentTotal struct {
	commitmentAmount
	grantCounts map[string]int
	startsByKey map[string]commitmentAmount
}

func sumCommitments(commitments []Commitment) commitmentTotal {
	sum := commitmentTotal{grantCounts: map[string]int{}, startsByKey: map[string]commitmentAmount{}}
	for _, c := range commitments {
		sum.countCommitment(c, 1)
	}
	return sum
}

// countCommitment adds c to the window if sign is 1, and removes it if sign is -1.
func (t *commitmentTotal) countCommitment(c Commitment, sign int) {
	var amount commitmentAmount
	if !c.inOtherClass {
		amount = commitmentAmount{c.Cost, decimal.NewFromInt(c.Tokens), 1}
	}
	wasGranted := t.isGranted(c.Key)
	if c.Grant || !wasGranted {
		t.add(amount, sign)
	}
	starts := t.startsByKey[c.Key]
	if !c.Grant {
		starts.add(amount, sign)
		t.startsByKey[c.Key] = starts
	} else if c.Key != "" {
		t.grantCounts[c.Key] += sign
		if t.isGranted(c.Key) != wasGranted {
			t.add(starts, -sign)
		}
	}
}

func (t *commitmentTotal) isGranted(key string) bool { return t.grantCounts[key] > 0 }

// getDollars returns the declared dollars, which are absent if no action is charged.
func (t *commitmentTotal) getDollars() (dollars usage.Dollars[usage.Committed]) {
	if t.actionCount > 0 {
		return usage.NewDollars[usage.Committed](t.cost)
	}
	return dollars
}
