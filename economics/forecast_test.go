package economics

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"github.com/shopspring/decimal"
)

func TestCanForecast_NeedsMoreHistoryForMoreOpenTasks(t *testing.T) {
	for counts, expected := range map[[2]int]bool{{9, 1}: false, {10, 10}: true, {10, 11}: false, {19, 20}: false, {20, 500}: true} {
		if actual := CanForecast(counts[0], counts[1]); actual != expected {
			t.Errorf("%d finished and %d open: expected %t, actual %t", counts[0], counts[1], expected, actual)
		}
	}
}

func TestProjectCosts_SubtractsUsedCost(t *testing.T) {
	samples := map[string]Sample{"flat": buildSample(slices.Repeat([]int64{5}, 10)...), "free": buildSample(make([]int64, 10)...)}
	groups, all := ProjectCosts(samples, []Unfinished{
		{Profile: "flat", Group: "new"},
		{Profile: "flat", Group: "started", Used: decimal.NewFromInt(2)},
		{Profile: "flat", Group: "above all", Used: decimal.NewFromInt(50)},
		{Profile: "free", Group: "free"},
	})
	groups["all"] = all
	for name, expected := range map[string]string{"new": "5", "started": "3", "above all": "5", "free": "0", "all": "13"} {
		if actual := groups[name]; actual.Low.String() != expected || actual.High.String() != expected {
			t.Errorf("%s: expected %s, actual %v", name, expected, actual)
		}
	}
}

func TestProjectCosts_MostlyFreeSampleGivesFiniteRange(t *testing.T) {
	_, actual := ProjectCosts(map[string]Sample{"": buildSample(append(make([]int64, 9), 7)...)}, make([]Unfinished, 10))
	if !actual.Low.IsZero() || actual.High.LessThan(decimal.NewFromInt(7)) || actual.High.GreaterThan(decimal.NewFromInt(70)) {
		t.Errorf("expected a range from 0 to between 7 and 70, actual %v", actual)
	}
}

var forecastHistoryCount = flag.Int("histories", 80, "number of random histories in each case of the forecast's calibration")

type costDistribution func(*rand.Rand) float64

func newLogNormal(sigma float64) costDistribution {
	return func(random *rand.Rand) float64 { return math.Exp(sigma * random.NormFloat64()) }
}

// measureCoverage returns, for each group and for the total (""), the percentage of futures that the range contains,
// averaged over random histories of finishedCount tasks per profile.
func measureCoverage(distributions map[string]costDistribution, finishedCount int, tasks []Unfinished) map[string]float64 {
	historyCount := *forecastHistoryCount
	futureCount := 20 * historyCount
	random := rand.New(rand.NewPCG(2, 2))
	futures := map[string][]float64{}
	for _, task := range tasks {
		used := task.Used.InexactFloat64()
		for _, group := range []string{task.Group, ""} {
			if futures[group] == nil {
				futures[group] = make([]float64, futureCount)
			}
			for i := 0; i < futureCount; {
				if cost := distributions[task.Profile](random); cost > used {
					futures[group][i] += cost - used
					i++
				}
			}
		}
	}
	for _, costs := range futures {
		slices.Sort(costs)
	}
	coverage := map[string]float64{}
	for range historyCount {
		samples := map[string]Sample{}
		for _, task := range tasks {
			for len(samples[task.Profile]) < finishedCount {
				samples[task.Profile] = append(samples[task.Profile], decimal.New(int64(distributions[task.Profile](random)*1e6), -6))
			}
		}
		for profile, costs := range samples {
			samples[profile] = NewSample(costs)
		}
		ranges, total := ProjectCosts(samples, tasks)
		ranges[""] = total
		for group, bounds := range ranges {
			count := sort.SearchFloat64s(futures[group], bounds.High.InexactFloat64()) - sort.SearchFloat64s(futures[group], bounds.Low.InexactFloat64())
			coverage[group] += 100 * float64(count) / float64(futureCount*historyCount)
		}
	}
	return coverage
}

func assertCalibrated(t *testing.T, coverage map[string]float64) {
	t.Helper()
	// The coverage of one history has a standard deviation of about 15 points.
	standardError := 15 / math.Sqrt(float64(*forecastHistoryCount))
	for group, actual := range coverage {
		t.Logf("group %q: %.1f%%", group, actual)
		if math.Abs(actual-80) > 5+2*standardError {
			t.Errorf("group %q: expected a coverage of 75%% to 85%%, actual %.1f%%", group, actual)
		}
	}
}

// docs/budgets.md gives the percentages that this logs with -histories 600.
func TestProjectCosts_RangeContains80PercentOfOutcomes(t *testing.T) {
	for name, distribution := range map[string]costDistribution{
		"log-normal 0.5": newLogNormal(0.5), "log-normal 1": newLogNormal(1), "log-normal 1.5": newLogNormal(1.5),
		"exponential": (*rand.Rand).ExpFloat64,
		"uniform":     func(random *rand.Rand) float64 { return 1 + 9*random.Float64() },
		"Pareto 2":    func(random *rand.Rand) float64 { return math.Exp(random.ExpFloat64() / 2) },
		"two kinds": func(random *rand.Rand) float64 {
			if random.IntN(4) == 0 {
				return 5 * newLogNormal(0.5)(random)
			}
			return newLogNormal(0.5)(random)
		},
	} {
		for finishedCount, groupSizes := range map[int][]int{10: {1, 9}, 20: {1, 39}, 50: {1, 9}} {
			t.Run(fmt.Sprint(name, " from ", finishedCount), func(t *testing.T) {
				t.Parallel()
				var tasks []Unfinished
				for _, size := range groupSizes {
					tasks = append(tasks, slices.Repeat([]Unfinished{{Group: fmt.Sprint(size)}}, size)...)
				}
				assertCalibrated(t, measureCoverage(map[string]costDistribution{"": distribution}, finishedCount, tasks))
			})
		}
	}
}

func TestProjectCosts_RangeIsCalibratedForSeveralProfilesAndStartedTasks(t *testing.T) {
	tasks := slices.Repeat([]Unfinished{
		{Profile: "wide", Group: "new"}, {Profile: "narrow", Group: "new"}, {Profile: "wide", Group: "started", Used: decimal.NewFromInt(1)},
	}, 4)
	assertCalibrated(t, measureCoverage(map[string]costDistribution{"wide": newLogNormal(1), "narrow": newLogNormal(0.5)}, 20, tasks))
}
