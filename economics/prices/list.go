// Package prices converts token counts to dollars at the price in effect when the
// request was made. Prices in the policy override the built-in list. A model that
// neither lists is unpriced: it never costs zero, and a rate that is assumed from
// similar models is kept apart from estimates.
package prices

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/usage"
)

// List looks up the prices of requests. It is not safe for concurrent use.
type List struct {
	overrides       Overrides // keyed by normalized name
	schedules       map[string][]schedule
	assumptions     map[assumptionKey]*assumption
	internedRates   map[string]*Rate
	cheaperModels   map[string]CheaperModel
	fingerprintHash string // computed on first use
}

// schedule caches the result of [List.listCandidates] for one model and service.
type schedule struct {
	service    Service
	candidates []candidate
}

// candidate is a price with its interned rate.
type candidate struct {
	price *ListedPrice
	rate  *Rate
}

// isDuplicateOf reports whether c differs from other only in its region, as the "us" and "bedrock" prices of a model do.
func (c candidate) isDuplicateOf(other candidate) bool {
	return c.rate == other.rate && c.price.Region != other.price.Region && c.price.From == other.price.From &&
		c.price.AboveTokens == other.price.AboveTokens
}

// ListedPrice is a price with its source.
type ListedPrice struct {
	Price
	// Source is "policy" or the name of a part of the built-in list.
	Source string `json:"source"`
	// IsCurrent is true if the price applies at the time passed to [List.ExplainModel].
	IsCurrent bool `json:"current"`
}

// New returns the built-in list with overrides applied. It rejects duplicate
// names, alias cycles and aliases that resolve to no price.
func New(overrides Overrides) (*List, error) {
	l := &List{
		overrides: Overrides{}, schedules: map[string][]schedule{}, assumptions: map[assumptionKey]*assumption{}, internedRates: map[string]*Rate{},
		cheaperModels: map[string]CheaperModel{},
	}
	models := slices.SortedFunc(maps.Keys(overrides), func(a, b string) int {
		return cmp.Or(cmp.Compare(overrides[a].Line, overrides[b].Line), cmp.Compare(a, b))
	})
	for _, model := range models {
		entry := overrides[model]
		for _, name := range append([]string{model}, entry.Aliases...) {
			if _, exists := l.overrides[normalizeName(name)]; exists {
				return nil, newError(entry.Line, "remove one of them; model names are case-insensitive",
					"duplicate model %.80q", name)
			}
			l.overrides[normalizeName(name)] = entry
			entry = Entry{Alias: model, Line: entry.Line} // for the remaining names
		}
	}
	// The ledger has the redacted form of a name that contains an account ID.
	for _, name := range slices.Sorted(maps.Keys(l.overrides)) {
		if _, exists := l.overrides[usage.RedactModel(name)]; !exists && strings.Contains(usage.RedactModel(name), "/") {
			l.overrides[usage.RedactModel(name)] = l.overrides[name]
		}
	}
	for _, model := range models {
		if err := l.checkAlias(model, overrides[model]); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *List) checkAlias(name string, entry Entry) error {
	chain, hasCycle := l.resolveName(name)
	if slices.ContainsFunc(chain, func(variant nameVariant) bool { return len(l.listPrices(variant.name)) > 0 }) {
		return nil
	}
	if hasCycle {
		return newError(entry.Line, "give one of the names a rate", "the aliases of %.80q form a cycle", name)
	}
	target := cmp.Or(entry.Alias, name)
	fix := "give it a rate, or use a model listed by `majordomus prices`"
	otherModels := slices.DeleteFunc(l.ListModels(), func(model string) bool { return model == normalizeName(name) })
	if nearest := finding.FindClosest(target, otherModels); nearest != "" {
		fix = "write " + nearest + " if you meant that model, or give it a rate"
	}
	return newError(entry.Line, fix, "the alias refers to %.80q, which has no price", target)
}

// Name returns the source and dates of the built-in list.
func (l *List) Name() string {
	header := findLine(generatedFile, "")
	return header.Source + " (" + header.Date + ") with a supplement (" + findLine(supplementFile, "").Date + ")"
}

// Fingerprint returns a hash of the policy's prices and aliases. Within one build,
// lists with the same fingerprint price every request identically.
func (l *List) Fingerprint() string {
	if l.fingerprintHash == "" {
		hash := sha256.New()
		for _, name := range slices.Sorted(maps.Keys(l.overrides)) {
			fmt.Fprintf(hash, "%q %q\n", name, l.overrides[name].Alias)
			for _, price := range l.overrides[name].Prices {
				fmt.Fprintf(hash, "\t%q %q %d %d %v\n", price.formatKey(), price.Service, price.From, price.AboveTokens, price.Peak)
			}
		}
		l.fingerprintHash = fmt.Sprintf("%.16x", hash.Sum(nil))
	}
	return l.fingerprintHash
}

// ListModels returns the sorted names of the overrides and the built-in models, excluding built-in aliases.
func (l *List) ListModels() []string {
	names := slices.Collect(maps.Keys(l.overrides))
	for line := range strings.Lines(generatedFile + supplementFile) {
		if strings.Contains(line, `"prices":`) {
			names = append(names, parseLineName(line))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// FindRate returns the rate for the time, service and prompt size of request, or nil if there is none or it lacks a
// price for a kind of token or search that request used. Equal rates share a pointer and must not be modified.
func (l *List) FindRate(request *usage.Request) *Rate {
	labels := request.Labels
	candidates := l.loadCandidates(labels.Model, Service{labels.Tier, labels.Speed, labels.Region})
	i := findCandidateIndex(candidates, request.Time, getPromptSize(request))
	if i < 0 || !candidates[i].rate.canPrice(request) {
		return nil
	}
	return candidates[i].rate
}

// getPromptSize returns the token count that selects the price tier of request.
func getPromptSize(request *usage.Request) int64 {
	if request.Labels.Form.IsSum() {
		return 0 // a sum does not reveal the sizes of its requests
	}
	return request.Tokens.Prompt()
}

// HasOverride reports whether the policy has rates or an alias for model, under any of its names.
func (l *List) HasOverride(model string) bool {
	chain, _ := l.resolveName(model)
	return slices.ContainsFunc(chain, func(variant nameVariant) bool {
		_, found := l.overrides[variant.name]
		return found
	})
}

// Explanation lists all prices of a model.
type Explanation struct {
	// Model is the name after resolving aliases.
	Model string `json:"model"`
	// Region is the region implied by the requested name, if any.
	Region string `json:"region,omitempty"`
	// Prices is sorted by service (standard first), start time and prompt size.
	Prices []ListedPrice `json:"prices"`
}

// ExplainModel returns every price of model and marks those in effect at now. It returns false if there is none.
func (l *List) ExplainModel(model string, now usage.Instant) (Explanation, bool) {
	chain, _ := l.resolveName(model)
	var explanation Explanation
	services := map[Service]bool{}
	for _, variant := range chain {
		for _, price := range l.listPrices(variant.name) {
			explanation.Model = variant.name
			if variant.regions != nil {
				explanation.Region = variant.regions[0]
				price.Region = ""
			}
			services[price.Service] = true
		}
	}
	for service := range services {
		candidates := l.listCandidates(chain, service)
		for i, c := range candidates {
			c.price.IsCurrent = findCandidateIndex(candidates, now, c.price.AboveTokens+1) == i
			explanation.Prices = append(explanation.Prices, *c.price)
		}
	}
	slices.SortStableFunc(explanation.Prices, func(a, b ListedPrice) int {
		return cmp.Or(cmp.Compare(a.Region, b.Region), cmp.Compare(a.Speed, b.Speed), cmp.Compare(a.Tier, b.Tier),
			cmp.Compare(a.From, b.From), cmp.Compare(a.AboveTokens, b.AboveTokens))
	})
	return explanation, len(explanation.Prices) > 0
}

// findCandidateIndex returns the index of the first of candidates that applies, or -1.
func findCandidateIndex(candidates []candidate, at usage.Instant, promptTokens int64) int {
	for i, c := range candidates {
		if p := c.price; (p.From == 0 || p.From <= at) && (p.AboveTokens == 0 || promptTokens > p.AboveTokens) && (p.Peak == nil || p.Peak.contains(at)) {
			return i
		}
	}
	return -1
}

// loadCandidates is [List.listCandidates] with a cache.
func (l *List) loadCandidates(model string, service Service) []candidate {
	schedules := l.schedules[model]
	for i := range schedules {
		if schedules[i].service == service {
			return schedules[i].candidates
		}
	}
	chain, _ := l.resolveName(model)
	candidates := l.listCandidates(chain, service.normalize())
	l.schedules[model] = append(schedules, schedule{service, candidates})
	return candidates
}

// listCandidates returns the prices of service in order of precedence: by position in chain, then as in [List.listPrices].
func (l *List) listCandidates(chain []nameVariant, service Service) (candidates []candidate) {
	for _, variant := range chain {
		regions := variant.regions
		if regions == nil || service.Region != "" {
			regions = append([]string{service.Region}, regions...)
		}
		prices := l.listPrices(variant.name)
		for _, region := range regions {
			for i := range prices {
				if prices[i].Service != (Service{service.Tier, service.Speed, region}) {
					continue
				}
				if added := (candidate{&prices[i], l.internRate(prices[i].Rate)}); !slices.ContainsFunc(candidates, added.isDuplicateOf) {
					candidates = append(candidates, added)
				}
			}
		}
	}
	return candidates
}

// listPrices returns the prices of exactly name: the overrides, followed by the built-in prices.
func (l *List) listPrices(name string) []ListedPrice {
	prices := sortPrices(l.overrides[name].Prices, "policy")
	if l.overrides[name].Alias != "" {
		return prices
	}
	builtIn := findBuiltIn(name)
	listedCount := len(builtIn.Prices)
	completed := completeAnthropicPrices(name, builtIn.Prices)
	return slices.Concat(prices, sortPrices(completed[:listedCount], builtIn.Source), sortPrices(completed[listedCount:], "supplement, by multiplier"))
}

// sortPrices labels prices with source, and sorts them by descending From and Above.
// The sort is stable because the built-in list has peak prices before those for the rest of the day.
func sortPrices(prices []Price, source string) (sorted []ListedPrice) {
	for _, price := range prices {
		sorted = append(sorted, ListedPrice{Price: price, Source: source})
	}
	slices.SortStableFunc(sorted, func(a, b ListedPrice) int {
		return cmp.Or(cmp.Compare(b.From, a.From), cmp.Compare(b.AboveTokens, a.AboveTokens))
	})
	return sorted
}

func (l *List) internRate(rate Rate) *Rate {
	key := rate.formatKey()
	if l.internedRates[key] == nil {
		l.internedRates[key] = &rate
	}
	return l.internedRates[key]
}
