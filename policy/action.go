package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/usage"
)

// Action is a costly or irreversible operation that was requested or authorized.
// It stores fingerprints of its arguments, never the arguments.
type Action struct {
	Class, Task, Key string
	// Cost is in dollars.
	Cost decimal.Decimal
	// Bindings maps the name of each bound value to its [ComputeFingerprint].
	Bindings map[string]string
	Counters map[string]decimal.Decimal
	// Command is the [ComputeFingerprint] of the command's words, or empty.
	Command string
	Tier    Tier
	Time    usage.Instant
}

// Limits on one action.
const (
	maxBindings  = 16
	maxCounters  = 32
	maxNameBytes = 64
)

// ComputeFingerprint returns the hexadecimal SHA-256 of words. Each word is hashed as its
// decimal length, a colon and its bytes, so different lists have different input.
// The ledger stores fingerprints, so this encoding must never change.
func ComputeFingerprint(words ...string) string {
	digest := sha256.New()
	for _, word := range words {
		fmt.Fprintf(digest, "%d:%s", len(word), word)
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// ParseBindings parses the NAME=VALUE pairs of --bind into fingerprints. Its errors never contain a value.
func ParseBindings(pairs []string) (map[string]string, error) {
	return parsePairs("--bind", pairs, maxBindings, func(text string) (string, error) { return ComputeFingerprint(text), nil })
}

// ParseCounters parses the NAME=NUMBER pairs of --count.
func ParseCounters(pairs []string) (map[string]decimal.Decimal, error) {
	return parsePairs("--count", pairs, maxCounters, parseCounter)
}

func parsePairs[T any](flag string, pairs []string, maxCount int, parseValue func(string) (T, error)) (map[string]T, error) {
	if len(pairs) > maxCount {
		return nil, finding.Errorf("%s is given %d times", flag, len(pairs)).WithFix("pass it at most " + strconv.Itoa(maxCount) + " times")
	}
	values := make(map[string]T, len(pairs))
	for _, pair := range pairs {
		name, text, hasValue := strings.Cut(pair, "=")
		if !hasValue || !isValidName(name) {
			return nil, finding.Errorf("%s requires NAME=VALUE", flag).WithFix(nameFix)
		}
		if _, isDuplicate := values[name]; isDuplicate {
			return nil, finding.Errorf("%s %s is given twice", flag, name).WithFix("remove one of them")
		}
		if text == "" {
			return nil, finding.Errorf("%s %s has no value", flag, name).WithFix("check that the variable after = is set")
		}
		parsed, err := parseValue(text)
		if err != nil {
			return nil, finding.WithPrefix(err, flag+" "+name)
		}
		values[name] = parsed
	}
	return values, nil
}

const nameFix = "use a name of 1 to 64 of a-z, 0-9, dot, _ and -"

func isValidName(name string) bool {
	return len(name) <= maxNameBytes && hasOnlyNameCharacters(name)
}

func hasOnlyNameCharacters(text string) bool {
	return text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

func checkName(name string) error {
	if !isValidName(name) {
		return finding.Errorf("invalid name %.70q", name).WithFix(nameFix)
	}
	return nil
}

func parseCounter(text string) (decimal.Decimal, error) {
	count, err := Dollars.Parse(text)
	if err == nil && !isValidCounter(count) {
		return decimal.Zero, finding.Errorf("%.40q is too large", text).WithFix("write at most 999999999999.999999")
	}
	return count, err
}

func isValidCounter(count decimal.Decimal) bool {
	return !count.IsNegative() && count.LessThan(decimal.New(1, 12)) && count.Equal(count.Truncate(decimalPlaces))
}

// ComputeRequestFingerprint identifies an approval request. It covers action except its time,
// the action's sequence number in its task, and the content of the rules that apply.
// The action's tier is covered only through the rules that it selects.
func (p *Policy) ComputeRequestFingerprint(action Action, sequence int) string {
	var bindings, counters, rules []string
	for _, name := range slices.Sorted(maps.Keys(action.Bindings)) {
		bindings = append(bindings, name, action.Bindings[name])
	}
	for _, name := range slices.Sorted(maps.Keys(action.Counters)) {
		counters = append(counters, name, action.Counters[name].String())
	}
	for _, rule := range p.ListRules(action) {
		rules = append(rules, ComputeFingerprint(rule.ID, rule.Class, string(rule.Tier), rule.BindingName, rule.Counter, rule.Limit.String(),
			strconv.FormatInt(rule.Window.Milliseconds(), 10), rule.Predecessor, strconv.FormatBool(rule.RequiresApproval)))
	}
	slices.Sort(rules)
	return ComputeFingerprint("request", action.Class, action.Task, action.Key, action.Cost.String(),
		ComputeFingerprint(bindings...), ComputeFingerprint(counters...), action.Command, strconv.Itoa(sequence), ComputeFingerprint(rules...))
}
