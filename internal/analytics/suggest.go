package analytics

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/evaluate"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// CloneState is what a clone knows about past tasks beyond its ledger.
type CloneState struct {
	MergeTimes func() (tasks.MergeTimes, error)
	// IsTaskOpen reports whether a local branch or worktree still has work on task.
	IsTaskOpen func(task string) (bool, error)
}

// taskSpend is one task of a profile's sample.
type taskSpend struct {
	economics.Spend
	isFinished bool
}

// Suggest derives limits for each profile from what its tasks used.
func Suggest(inputs evaluate.Inputs, clone CloneState) (result.Suggestion, error) {
	suggestion := result.Suggestion{Profiles: []result.ProfileHistory{}}
	e := evaluate.NewEvaluator(inputs)
	snapshot := e.Reader.ReadSnapshot(nil, false, clone.MergeTimes)
	suggestion.Excluded.UnattributedRequestCount = tasks.CountRequests(snapshot.Tasks.Get("").Cells)
	samples := map[string][]taskSpend{}
	spellings := map[string]string{}
	for _, period := range e.ListPeriods(snapshot, clone.MergeTimes) {
		spend := period.Counted.BuildHistory(inputs.Prices).SumSpend()
		switch outcome := getOutcome(e, period, clone); {
		case outcome == ledger.Failed || outcome == ledger.Cancelled:
			suggestion.Excluded.AbandonedCount++
		case !e.HasCompleteUsage(period, spend):
			suggestion.Excluded.IncompleteCount++
		default:
			profile := period.ListProfiles(inputs.Policy)[0]
			key := strings.ToLower(profile)
			samples[key] = append(samples[key], taskSpend{spend, outcome == ledger.Completed})
			spellings[key] = cmp.Or(spellings[key], profile)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(samples)) {
		sample := filterIfEnough(samples[key], func(t taskSpend) bool { return len(t.UnpricedModels) == 0 }, &suggestion.Excluded.UnpricedCount)
		sample = filterIfEnough(sample, func(t taskSpend) bool { return t.isFinished }, &suggestion.Excluded.InProgressCount)
		suggestion.Profiles = append(suggestion.Profiles, describeProfile(inputs.Policy, spellings[key], sample))
	}
	suggestion.YAML = formatPolicy(inputs.Policy, suggestion.Profiles)
	return suggestion, e.Err()
}

// getOutcome returns how period ended, or Partial if it is in progress.
func getOutcome(e *evaluate.Evaluator, period *evaluate.TaskContext, clone CloneState) ledger.Outcome {
	if outcome := tasks.FindOutcome(period.Base, period.Head, period.Counted); outcome != "" {
		return outcome
	}
	cells := period.Counted.Cells
	isMergedBranch := period.Task.Kind == usage.BranchTask && len(cells) > 0 && cells[0].Labels.Merged
	if isMergedBranch && !period.Counted.WithoutCarried().HasSpend() {
		return ledger.Cancelled // only other changes brought its usage, so it was never merged
	}
	if period.Label != period.Task.Name || isMergedBranch || e.Inputs.Now-period.LastSpentAt > tasks.IdleTimeout {
		return ledger.Completed
	}
	isOpen, err := clone.IsTaskOpen(period.Task.Name)
	e.RecordError(err)
	if isOpen {
		return ledger.Partial
	}
	return ledger.Completed
}

// filterIfEnough returns the tasks that pass keep and adds the rest to excludedCount,
// unless too few pass; then it returns all.
func filterIfEnough(all []taskSpend, keep func(taskSpend) bool, excludedCount *int) []taskSpend {
	kept := slices.DeleteFunc(slices.Clone(all), func(t taskSpend) bool { return !keep(t) })
	if len(kept) < economics.MinSampleSize {
		return all
	}
	*excludedCount += len(all) - len(kept)
	return kept
}

func describeProfile(p *policy.Policy, profile string, sample []taskSpend) result.ProfileHistory {
	history := result.ProfileHistory{Profile: profile, TaskCount: len(sample), Statistics: []result.Statistic{}}
	for _, t := range sample {
		if !t.isFinished {
			history.InProgressCount++
		}
		if t.SubscriptionCount > 0 {
			history.SubscriptionCount++
		}
	}
	history.HasEnoughSamples = history.TaskCount-history.InProgressCount >= economics.TrustedSampleSize
	current, _ := p.ResolveProfileLimits(profile)
	for _, limit := range []policy.Limit{
		{Name: "max_cost_usd", Measure: policy.Dollars}, {Name: "max_fresh_tokens", Measure: policy.FreshTokens}, {Name: "max_tokens", Measure: policy.Tokens},
	} {
		statistics := computeStatistics(limit, sample)
		// One limit applies to every class of value, so the highest sets it.
		highest := decimal.Zero
		for _, s := range statistics {
			highest = decimal.Max(highest, s.P95)
		}
		suggested := decimal.NullDecimal{Decimal: evaluate.AddHeadroom(highest), Valid: highest.IsPositive() && limit.Measure != policy.Tokens}
		if limit.Measure != policy.Dollars {
			suggested.Decimal = suggested.Decimal.Ceil()
		}
		for _, s := range statistics {
			if i := slices.IndexFunc(current, func(l policy.Limit) bool { return l.Name == limit.Name }); i >= 0 {
				s.Current = decimal.NewNullDecimal(current[i].Max)
			}
			s.Suggested = suggested
			history.Statistics = append(history.Statistics, s)
		}
	}
	return history
}

// computeStatistics describes each class of limit's measure, over the tasks whose value is complete.
func computeStatistics(limit policy.Limit, sample []taskSpend) (statistics []result.Statistic) {
	values := map[usage.ClassName][]decimal.Decimal{}
	add := func(class usage.ClassName, value decimal.Decimal, isComplete bool) {
		if isComplete {
			values[class] = append(values[class], value)
		}
	}
	for _, t := range sample {
		if limit.Measure == policy.Dollars {
			estimate, _ := t.Estimated.Amount()
			bill, isBilled := t.Billed.Amount()
			add(usage.Estimated{}.Name(), estimate, t.UnpricedCount == 0)
			add(usage.Billed{}.Name(), bill, isBilled && len(t.UnpricedModels) == 0)
		} else if t.UncountedCount == 0 {
			add(usage.Reported{}.Name(), economics.MeasureTokens(limit.Measure, t.Reported.Tokens), t.Reported.RequestCount > 0)
			add(usage.Estimated{}.Name(), economics.MeasureTokens(limit.Measure, t.Guessed.Tokens), t.Guessed.RequestCount > 0)
		}
	}
	for _, class := range []usage.ClassName{usage.Reported{}.Name(), usage.Estimated{}.Name(), usage.Billed{}.Name()} {
		if sorted := economics.NewSample(values[class]); len(sorted) > 0 {
			s := result.Statistic{
				Limit: limit.Name, Measure: limit.Measure, Class: class, TaskCount: len(sorted),
				Median: sorted.Median().Round(6), P95: sorted.Percentile(95).Round(6), Max: sorted.Percentile(100).Round(6),
			}
			if limit.Measure != policy.Dollars {
				s.Median = s.Median.Round(0)
			}
			statistics = append(statistics, s)
		}
	}
	return statistics
}

// formatPolicy returns the suggested limits as a policy file, or "" if there are none.
func formatPolicy(current *policy.Policy, profiles []result.ProfileHistory) string {
	var entries strings.Builder
	hasDefault := false
	for _, history := range profiles {
		var limits []string
		for _, s := range history.Statistics {
			if s.Suggested.Valid {
				limits = append(limits, s.Limit+": "+formatShortAmount(s.Measure, s.Suggested.Decimal))
			}
		}
		name := strings.ToLower(history.Profile)
		if _, isReserved := policy.FindMeasure(name); len(limits) == 0 || isReserved || name == "mode" {
			continue
		}
		if mode := current.ResolveProfileMode(history.Profile); mode != current.Mode {
			limits = append(limits, "mode: "+string(mode))
		}
		hasDefault = hasDefault || name == "default" || strings.EqualFold(name, current.DefaultProfile)
		fmt.Fprintf(&entries, "    %s: {%s}\n", formatYAMLKey(history.Profile), strings.Join(slices.Compact(limits), ", "))
	}
	if entries.Len() == 0 {
		return ""
	}
	if limits, _ := current.ResolveProfileLimits(""); !hasDefault && len(limits) == 0 {
		// A policy whose default profile has no entry causes a warning.
		fmt.Fprintf(&entries, "    %s: {}\n", formatYAMLKey(current.DefaultProfile))
	}
	return "budgets:\n  profiles:\n" + entries.String()
}

// formatShortAmount formats a round amount as in a policy: 2.5, 450k, 1.2M.
func formatShortAmount(measure policy.Measure, amount decimal.Decimal) string {
	switch {
	case measure == policy.Dollars:
	case amount.GreaterThanOrEqual(decimal.New(1, 6)):
		return amount.Shift(-6).String() + "M"
	case amount.GreaterThanOrEqual(decimal.New(1, 4)):
		return amount.Shift(-3).String() + "k"
	}
	return measure.FormatExact(amount)
}

func formatYAMLKey(name string) string {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	lower := strings.ToLower(name)
	isPlain := strings.IndexAny(lower, letters) == 0 && strings.Trim(lower, letters+"0123456789_-") == ""
	if isPlain && !slices.Contains([]string{"null", "true", "false"}, lower) {
		return name
	}
	return strconv.QuoteToASCII(name)
}
