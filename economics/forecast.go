package economics

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/shopspring/decimal"
)

// Unfinished is a task whose cost is to be forecast.
type Unfinished struct {
	// Profile selects the sample, and Group the subtotal that includes the task.
	Profile, Group string
	Used           decimal.Decimal
}

// Range contains the actual cost with a probability of 80%.
type Range struct{ Low, High decimal.Decimal }

// The constants below are calibrated by TestProjectCosts_RangeContains80PercentOfOutcomes.
const (
	forecastRoundCount = 1000
	// excludedRoundCount is the number of rounds below a range, and above it. It is a little under 10%,
	// because a new cost falls outside the percentiles of a sample more often than the sample's own costs do.
	excludedRoundCount = 94
	// tailIndexFactor offsets the bias of Hill's estimator for tails that are lighter than Pareto's.
	tailIndexFactor = 0.8
	// maxTailIndex is below 1, at which the tail has no mean.
	maxTailIndex = 0.8
	// maxExponent limits the correction for a history that lacks the sample's outliers, and so has almost no variation.
	maxExponent = 1.5
)

// CanForecast reports whether the costs of finishedCount tasks give a calibrated range for openCount tasks.
// A small sample often lacks the rare expensive tasks that dominate the sum of many.
func CanForecast(finishedCount, openCount int) bool {
	return finishedCount >= TrustedSampleSize || finishedCount >= max(TrustedSampleSize/2, openCount)
}

// ProjectCosts forecasts the remaining cost of tasks, per group and in total. Every task's
// profile must have a sample that satisfies [CanForecast].
//
// It is a studentized bootstrap. Each round draws a history and a future from the sample,
// measures the error of forecasting that future from that history, and applies the error to
// the real forecast. The generator is seeded, so the result is deterministic.
func ProjectCosts(samples map[string]Sample, tasks []Unfinished) (groups map[string]Range, all Range) {
	tasksByProfile := map[string][]Unfinished{}
	groupCosts := map[string][]float64{}
	for _, task := range tasks {
		tasksByProfile[task.Profile] = append(tasksByProfile[task.Profile], task)
		if groupCosts[task.Group] == nil {
			groupCosts[task.Group] = make([]float64, forecastRoundCount)
		}
	}
	totalCosts := make([]float64, forecastRoundCount)
	random := rand.New(rand.NewPCG(1, 1))
	for _, profile := range slices.Sorted(maps.Keys(tasksByProfile)) {
		newCostModel(samples[profile], random).addSimulatedCosts(tasksByProfile[profile], groupCosts, totalCosts)
	}
	groups = make(map[string]Range, len(groupCosts))
	for name, costs := range groupCosts {
		groups[name] = computeRange(costs)
	}
	return groups, computeRange(totalCosts)
}

// computeRange sorts costs, which has one value per round.
func computeRange(costs []float64) Range {
	const decimalPlaces = 6
	slices.Sort(costs)
	getCost := func(index int) decimal.Decimal { return decimal.NewFromFloat(costs[index]).Round(decimalPlaces) }
	return Range{getCost(excludedRoundCount), getCost(len(costs) - 1 - excludedRoundCount)}
}

// costModel is the distribution of one profile's costs: the observed costs, with a Pareto tail in place of the highest.
type costModel struct {
	costs []float64 // ascending
	// tailIndex is the mean logarithm of the ratio between a cost in the tail and the highest observed cost.
	tailIndex       float64
	mean, variation float64
	random          *rand.Rand
}

func newCostModel(sample Sample, random *rand.Rand) costModel {
	model := costModel{costs: make([]float64, len(sample)), random: random}
	for i, cost := range sample {
		model.costs[i] = cost.InexactFloat64()
	}
	model.mean, model.variation = computeMoments(model.costs)
	model.tailIndex = estimateTailIndex(model.costs)
	return model
}

// computeMoments returns the mean and the coefficient of variation of costs. Both are 0 if all costs are.
func computeMoments(costs []float64) (mean, variation float64) {
	var sum, squareSum float64
	for _, cost := range costs {
		sum += cost
		squareSum += cost * cost
	}
	if sum == 0 {
		return 0, 0
	}
	count := float64(len(costs))
	return sum / count, math.Sqrt(max(squareSum*count/(sum*sum)-1, 0))
}

// estimateTailIndex is Hill's estimator over the highest third of the ascending costs, with the median
// in place of the mean, so that one gap between cheap and expensive tasks is not taken for a heavy tail.
func estimateTailIndex(costs []float64) float64 {
	var spacings []float64
	for rank := 1; rank <= len(costs)/3; rank++ {
		if lower := costs[len(costs)-rank-1]; lower > 0 {
			spacings = append(spacings, float64(rank)*math.Log(costs[len(costs)-rank]/lower))
		}
	}
	if len(spacings) == 0 {
		return 0
	}
	slices.Sort(spacings)
	median := (spacings[(len(spacings)-1)/2] + spacings[len(spacings)/2]) / 2
	return min(median*tailIndexFactor, maxTailIndex)
}

// drawCost returns a random cost among those from firstIndex up.
func (m costModel) drawCost(firstIndex int) float64 {
	index := firstIndex + m.random.IntN(len(m.costs)-firstIndex)
	if index == len(m.costs)-1 {
		return m.costs[index] * math.Exp(m.tailIndex*m.random.ExpFloat64())
	}
	return m.costs[index]
}

// openTask draws from the costs at firstIndex and above, and subtracts used.
type openTask struct {
	firstIndex int
	used       float64
}

// openGroup is the open tasks of one profile in one group.
type openGroup struct {
	name         string
	tasks        []openTask
	expectedCost float64
}

// groupTasks returns tasks by group. A task in progress draws from the costs above its own.
// If there are none, it is forecast as a new task rather than as free.
func (m costModel) groupTasks(tasks []Unfinished) (groups []*openGroup) {
	byName := map[string]*openGroup{}
	for _, task := range tasks {
		group := byName[task.Group]
		if group == nil {
			group = &openGroup{name: task.Group}
			byName[task.Group] = group
			groups = append(groups, group)
		}
		open := openTask{used: task.Used.InexactFloat64()}
		open.firstIndex = sort.Search(len(m.costs), func(i int) bool { return m.costs[i] > open.used })
		if open.used <= 0 || open.firstIndex == len(m.costs) {
			open = openTask{}
		}
		mean, _ := computeMoments(m.costs[open.firstIndex:])
		group.tasks = append(group.tasks, open)
		group.expectedCost += mean - open.used
	}
	return groups
}

// addSimulatedCosts adds the remaining cost of tasks in each round to groupCosts and totalCosts.
func (m costModel) addSimulatedCosts(tasks []Unfinished, groupCosts map[string][]float64, totalCosts []float64) {
	groups := m.groupTasks(tasks)
	history := make([]float64, len(m.costs))
	for round := range totalCosts {
		for i := range history {
			history[i] = m.drawCost(0)
		}
		correctCost := m.newCorrection(history)
		var expectedTotal, drawnTotal float64
		for _, group := range groups {
			var drawn float64
			for _, task := range group.tasks {
				drawn += m.drawCost(task.firstIndex) - task.used
			}
			groupCosts[group.name][round] += correctCost(group.expectedCost, drawn)
			expectedTotal += group.expectedCost
			drawnTotal += drawn
		}
		totalCosts[round] += correctCost(expectedTotal, drawnTotal)
	}
}

// newCorrection returns a function that multiplies an expected cost by the error of one round: the ratio
// of the drawn cost to what history predicts, rescaled from the variation of history to that of the sample.
func (m costModel) newCorrection(history []float64) func(expected, drawn float64) float64 {
	mean, variation := computeMoments(history)
	exponent := maxExponent
	if variation*maxExponent > m.variation {
		exponent = m.variation / variation
	}
	return func(expected, drawn float64) float64 {
		if mean == 0 || expected <= 0 {
			return drawn
		}
		return expected * math.Pow(drawn/expected*m.mean/mean, exponent)
	}
}
