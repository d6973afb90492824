package economics

import (
	"slices"
	"sort"

	"github.com/shopspring/decimal"
)

// Sample sizes, in tasks.
const (
	// MinSampleSize is the smallest sample that a statistic is computed from.
	MinSampleSize = 3
	// TrustedSampleSize is the smallest sample whose 95th percentile is not its maximum.
	TrustedSampleSize = 20
)

// Sample has one value per task, in ascending order.
type Sample []decimal.Decimal

// NewSample returns values sorted.
func NewSample(values []decimal.Decimal) Sample {
	return slices.SortedFunc(slices.Values(values), decimal.Decimal.Cmp)
}

// Median returns the middle value, or the mean of the middle two. The sample
// must not be empty.
func (s Sample) Median() decimal.Decimal {
	return s[(len(s)-1)/2].Add(s[len(s)/2]).Mul(decimal.New(5, -1))
}

// Percentile returns the p-th percentile by nearest rank, so always an
// observed value. The sample must not be empty.
func (s Sample) Percentile(p int) decimal.Decimal { return s[getPercentileIndex(p, len(s))] }

func getPercentileIndex(p, size int) int { return max((p*size+99)/100, 1) - 1 }

// CountAbove counts the values greater than threshold.
func (s Sample) CountAbove(threshold decimal.Decimal) int {
	return len(s) - sort.Search(len(s), func(i int) bool { return s[i].GreaterThan(threshold) })
}
