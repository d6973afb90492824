package usage

import "math"

// Tokens is a token count for each kind. The kinds are disjoint: Input excludes cache reads and
// writes, and Output includes reasoning. Counts are not negative, and sums saturate at math.MaxInt64.
type Tokens struct {
	Input        int64 `json:"input"`
	CacheRead    int64 `json:"cache_read"`
	CacheWrite   int64 `json:"cache_write"`
	CacheWrite1h int64 `json:"cache_write_1h"`
	Output       int64 `json:"output"`
}

// MaxTokenCount is the maximum number of tokens of one kind in one request.
const MaxTokenCount = 1_000_000_000_000

// Total returns the sum of all kinds.
func (t Tokens) Total() int64 { return addSaturating(t.Prompt(), t.Output) }

// Prompt returns the number of tokens sent to the model, which determines the context tier.
func (t Tokens) Prompt() int64 {
	return addSaturating(addSaturating(t.Input, t.CacheRead), addSaturating(t.CacheWrite, t.CacheWrite1h))
}

// Fresh returns the sum of all kinds except cache reads.
func (t Tokens) Fresh() int64 {
	return addSaturating(addSaturating(t.Input, t.Output), addSaturating(t.CacheWrite, t.CacheWrite1h))
}

// IsValid reports whether every count is between 0 and [MaxTokenCount].
func (t Tokens) IsValid() bool {
	return min(t.Input, t.CacheRead, t.CacheWrite, t.CacheWrite1h, t.Output) >= 0 &&
		max(t.Input, t.CacheRead, t.CacheWrite, t.CacheWrite1h, t.Output) <= MaxTokenCount
}

// Add adds other to t in place. It is faster than [Tokens.Plus] over millions of requests.
func (t *Tokens) Add(other *Tokens) {
	t.Input = addSaturating(t.Input, other.Input)
	t.CacheRead = addSaturating(t.CacheRead, other.CacheRead)
	t.CacheWrite = addSaturating(t.CacheWrite, other.CacheWrite)
	t.CacheWrite1h = addSaturating(t.CacheWrite1h, other.CacheWrite1h)
	t.Output = addSaturating(t.Output, other.Output)
}

// Plus returns t+other for each kind.
func (t Tokens) Plus(other Tokens) Tokens {
	t.Add(&other)
	return t
}

// Max returns the larger count of each kind. Cache writes are compared as a sum, because some
// copies of a request do not split them by lifetime and they would otherwise be counted twice.
func (t Tokens) Max(other Tokens) Tokens {
	writes1h := max(t.CacheWrite1h, other.CacheWrite1h)
	writes := max(t.CacheWrite+t.CacheWrite1h, other.CacheWrite+other.CacheWrite1h)
	return Tokens{max(t.Input, other.Input), max(t.CacheRead, other.CacheRead), writes - writes1h, writes1h, max(t.Output, other.Output)}
}

// IsGrossCopyOf reports whether t, an early copy of the request final, has the entire prompt as Input
// while final splits it by cache use. Their maximum would count the cached tokens twice.
func (t Tokens) IsGrossCopyOf(final Tokens) bool {
	return t.Input == t.Prompt() && t.Input > final.Input && final.Input < final.Prompt()
}

// Minus returns t-other for each kind, clamped at 0. Cache writes are compared as in [Tokens.Max].
func (t Tokens) Minus(other Tokens) Tokens {
	writes := max(addSaturating(t.CacheWrite, t.CacheWrite1h)-addSaturating(other.CacheWrite, other.CacheWrite1h), 0)
	writes1h := min(max(t.CacheWrite1h-other.CacheWrite1h, 0), writes)
	return Tokens{max(t.Input-other.Input, 0), max(t.CacheRead-other.CacheRead, 0), writes - writes1h, writes1h, max(t.Output-other.Output, 0)}
}

func addSaturating(a, b int64) int64 {
	if total := a + b; total >= 0 {
		return total
	}
	return math.MaxInt64
}
