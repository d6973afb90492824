package analytics

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/evaluate"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
)

// The bounds of a median's sample, which keep the cost of a check independent of the ledger's size.
const (
	maxSampleSize      = 9
	maxCandidates      = 24
	maxSegmentsPerTask = 200
	maxProfiles        = 2
	// Reading stops at targetBytes if the sample has targetSampleSize tasks, else at four times that.
	targetBytes      = 96 << 10
	targetSampleSize = 5
)

// AddMedians gives each enforced task the median cost of its profile's latest merged
// tasks. The median is only information, so a read error omits it.
func AddMedians(inputs evaluate.Inputs, evaluated []result.Task) {
	isEvaluated := map[string]bool{}
	var lastSpentAt usage.Instant
	for _, task := range evaluated {
		isEvaluated[ledger.Slug(task.ID)] = true
		lastSpentAt = max(lastSpentAt, task.LastSpentAt)
	}
	medians := map[string]*result.ProfileMedian{}
	for i, task := range evaluated {
		if _, isPriced := task.EstimatedUSD.Amount(); !task.Enforced || !isPriced {
			continue
		}
		profile := strings.ToLower(task.Profile)
		if _, found := medians[profile]; !found && len(medians) < maxProfiles {
			e := evaluate.NewEvaluator(inputs)
			medians[profile] = computeMedian(e, profile, isEvaluated, lastSpentAt)
			if e.Err() != nil {
				return
			}
		}
		evaluated[i].Median = medians[profile]
	}
}

func computeMedian(e *evaluate.Evaluator, profile string, skip map[string]bool, until usage.Instant) *result.ProfileMedian {
	candidates := listLatestMerged(e, skip, until-14*usage.DayLength)
	if len(candidates) < maxCandidates {
		candidates = listLatestMerged(e, skip, until-180*usage.DayLength)
	}
	if len(candidates) < economics.MinSampleSize {
		return nil
	}
	segments := map[string][]ledger.Segment{}
	for _, s := range e.Reader.List(e.Inputs.Ledger, ledger.Filter{Slugs: slices.Sorted(slices.Values(candidates))}) {
		if s.Merged {
			segments[s.Name.Slug] = append(segments[s.Name.Slug], s)
		}
	}
	var names []string
	var costs []decimal.Decimal
	bytesRead := 0
	for _, slug := range candidates {
		if len(costs) == maxSampleSize || bytesRead > targetBytes && len(costs) >= targetSampleSize || bytesRead > 4*targetBytes {
			break
		}
		issue, isEligible := findEligibleIssue(e, slug, profile)
		if !isEligible || len(segments[slug]) > maxSegmentsPerTask || !prefetchSegments(e, segments[slug], &bytesRead) {
			continue
		}
		if task := findFinishedWork(e, segments[slug], issue); task != nil && strings.EqualFold(task.ListProfiles(e.Inputs.Policy)[0], profile) {
			spend := task.Counted.BuildHistory(e.Inputs.Prices).SumSpend()
			if cost, _ := spend.Estimated.Amount(); spend.UnpricedCount == 0 && e.HasCompleteUsage(task, spend) {
				names = append(names, task.Task.Name)
				costs = append(costs, cost)
			}
		}
	}
	if len(costs) < economics.MinSampleSize {
		return nil
	}
	return &result.ProfileMedian{MedianUSD: usage.NewDollars[usage.Estimated](economics.NewSample(costs).Median()), Tasks: names}
}

// findEligibleIssue returns the issue that slug names, if any. An issue that is not
// finished or has another profile is ineligible, which saves reading its usage.
func findEligibleIssue(e *evaluate.Evaluator, slug, profile string) (issue *issues.Issue, isEligible bool) {
	task := e.Inputs.Namer.ResolveName(slug)
	if task.Kind != usage.IssueTask || ledger.Slug(task.Name) != slug {
		return nil, true
	}
	issue = evaluate.DropUnreadable(e.LoadIssue(e.Inputs.Base, task.Name))
	return issue, issue != nil && issue.IsFinished() && evaluate.GetProfile(e.Inputs.Policy, issue) == profile
}

// listLatestMerged returns the slugs that have merged segments since a day, latest first.
func listLatestMerged(e *evaluate.Evaluator, skip map[string]bool, since usage.Instant) []string {
	lastDay := map[string]usage.Instant{}
	for _, s := range e.Reader.List(e.Inputs.Ledger, ledger.Filter{From: since}) {
		if s.Merged && !skip[s.Name.Slug] {
			lastDay[s.Name.Slug] = max(lastDay[s.Name.Slug], s.Name.Day)
		}
	}
	delete(lastDay, ledger.Slug(""))
	slugs := slices.SortedFunc(maps.Keys(lastDay), func(a, b string) int { return cmp.Or(cmp.Compare(lastDay[b], lastDay[a]), cmp.Compare(b, a)) })
	return slugs[:min(len(slugs), maxCandidates)]
}

// prefetchSegments reads segments into memory and adds their size to bytesRead. It returns false if that grows too large.
func prefetchSegments(e *evaluate.Evaluator, segments []ledger.Segment, bytesRead *int) bool {
	for i := range segments {
		data, err := segments[i].Read()
		e.RecordError(err)
		*bytesRead += len(data)
		if err != nil || *bytesRead > 8*targetBytes {
			return false
		}
		segments[i].Read = func() ([]byte, error) { return data, nil }
	}
	return true
}

// findFinishedWork returns the finished issue or key, or the latest period of the branch,
// that one slug's segments belong to. It returns nil if there is none. issue may be nil.
func findFinishedWork(e *evaluate.Evaluator, segments []ledger.Segment, issue *issues.Issue) *evaluate.TaskContext {
	set := e.Reader.ReadSnapshot(segments, false, nil).Tasks
	recorded := set.ListTasks()
	if len(recorded) == 0 {
		return nil
	}
	u := set.Get(recorded[0].Name)
	switch task := tasks.PreferIssue(e.Inputs.Namer, recorded[0]); {
	case issue != nil && issue.ID == task.Name:
		return &evaluate.TaskContext{Task: task, Lifetime: u, Counted: u, Base: issue}
	case task.Kind == usage.BranchTask:
		for _, period := range slices.Backward(e.SplitBranch(task, u, nil, false)) {
			if period.Counted.WithoutCarried().HasSpend() {
				return period
			}
		}
	default:
		if t := e.NewTask(task, u, false); t.Issue() == nil || t.Base != nil && t.Base.IsFinished() {
			return t
		}
	}
	return nil
}
