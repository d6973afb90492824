package economics

import (
	"testing"

	"github.com/shopspring/decimal"
)

func buildSample(values ...int64) Sample {
	var all []decimal.Decimal
	for _, value := range values {
		all = append(all, decimal.NewFromInt(value))
	}
	return NewSample(all)
}

func TestSample_MedianAndPercentile(t *testing.T) {
	twenty := []int64{1000, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1}
	for _, c := range []struct {
		values      []int64
		median, p95 string
	}{
		{[]int64{7}, "7", "7"},
		{[]int64{9, 1, 2}, "2", "9"},
		{twenty[:TrustedSampleSize-1], "11", "1000"},
		{twenty, "10.5", "19"},
	} {
		s := buildSample(c.values...)
		if median, p95 := s.Median().String(), s.Percentile(95).String(); median != c.median || p95 != c.p95 {
			t.Errorf("%v: median %s and 95th percentile %s, expected %s and %s", c.values, median, p95, c.median, c.p95)
		}
	}
}
