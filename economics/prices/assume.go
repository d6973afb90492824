package prices

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/usage"
)

// modelName is a model's name, split into the parts that relate it to other models.
type modelName struct {
	// provider is the first word of the names of the provider's current models, or "" if the provider is unknown.
	provider string
	// family is the name without version numbers, dates and release channels.
	family string
	// version is major.minor, or 0 if the name has none.
	version float64
}

func parseModelName(name string) (parsed modelName) {
	var words, numbers []string
	for _, word := range strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("-_: ", r) }) {
		number := strings.TrimLeft(word, "abcdefghijklmnopqrstuvwxyz")
		prefix := strings.TrimSuffix(word, number)
		isNumber := number != "" && strings.Trim(number, "0123456789.") == ""
		switch {
		case word == "latest" || word == "preview" || word == "exp":
		case !isNumber:
			words = append(words, word)
		case prefix != "":
			words = append(words, prefix)
			numbers = append(numbers, strings.Split(number, ".")...)
		default:
			numbers = append(numbers, strings.Split(number, ".")...)
		}
	}
	// A date or a serial number ends the version.
	if i := slices.IndexFunc(numbers, func(number string) bool { return len(number) > 2 }); i >= 0 {
		numbers = numbers[:i]
	}
	parsed.version, _ = strconv.ParseFloat(strings.Join(numbers[:min(len(numbers), 2)], "."), 64) // 0 if there are no numbers
	parsed.family = strings.Join(words, "-")
	// Open-weight models have no single provider.
	if len(words) > 0 && !slices.Contains(words, "oss") {
		parsed.provider = getProvider(words[0])
	}
	return parsed
}

func getProvider(firstWord string) string {
	switch firstWord {
	case "claude", "gpt", "gemini", "grok", "deepseek", "kimi", "glm", "minimax", "mistral", "composer", "muse":
		return firstWord
	case "o", "codex", "chatgpt":
		return "gpt"
	case "codestral", "devstral", "magistral", "ministral":
		return "mistral"
	}
	return ""
}

// references are the listed models from whose rates the assumed rate of one model is derived.
type references struct {
	models []string
	// region is implied by the model's name, or "".
	region string
}

// parseCanonicalName returns the names that model resolves to, the parts of the last, and the region that it implies.
func (l *List) parseCanonicalName(model string) (chain []nameVariant, parsed modelName, region string) {
	chain, _ = l.resolveName(model)
	if len(chain) == 0 {
		return nil, parsed, ""
	}
	// The last variant may still have a reseller's prefix, as in openrouter/anthropic/claude-opus-5.
	if _, base, hasPrefix := strings.CutLast(chain[len(chain)-1].name, "/"); hasPrefix {
		unprefixed, _ := l.resolveName(base)
		chain = append(chain, unprefixed...)
	}
	canonical := chain[len(chain)-1]
	if canonical.regions != nil {
		region = canonical.regions[0]
	}
	return chain, parseModelName(strings.Replace(canonical.name, "@", "-", 1)), region
}

// findReferences returns model itself if it is listed. If useSimilar is true, it instead returns the two newest versions of
// its family, else the provider's two newest versions. It returns no models if the provider is unknown.
func (l *List) findReferences(model string, useSimilar bool) (found references) {
	chain, parsed, region := l.parseCanonicalName(model)
	if parsed.provider == "" {
		return found
	}
	found.region = region
	if !useSimilar {
		if i := slices.IndexFunc(chain, func(variant nameVariant) bool { return len(l.listPrices(variant.name)) > 0 }); i >= 0 {
			found.models = []string{chain[i].name}
		}
		return found
	}
	familyVersions := map[string]float64{}
	providerVersions := map[string]float64{}
	for _, name := range l.ListModels() {
		listed := parseModelName(name)
		if listed.provider != parsed.provider || l.overrides[name].Alias != "" {
			continue
		}
		providerVersions[name] = listed.version
		if listed.family == parsed.family {
			familyVersions[name] = listed.version
		}
		// A new snapshot of an old version may cost more than the newest versions.
		if listed == parsed {
			found.models = append(found.models, name)
		}
	}
	if len(familyVersions) == 0 {
		familyVersions = providerVersions
	}
	found.models = append(found.models, selectNewest(familyVersions)...)
	return found
}

// selectNewest returns the models that have one of the two highest version numbers.
func selectNewest(versionByModel map[string]float64) (models []string) {
	versions := slices.Compact(slices.Sorted(maps.Values(versionByModel)))
	for model, version := range versionByModel {
		if version >= versions[max(len(versions)-2, 0)] {
			models = append(models, model)
		}
	}
	slices.Sort(models)
	return models
}

// assumption caches the assumed rates of one model and service.
type assumption struct {
	// sources has the price schedules of each reference model, in order of precedence.
	sources [][]scaledSchedule
	// rates is keyed by the index of the selected schedule and candidate of each source.
	rates map[string]*Rate
}

// scaledSchedule is the prices of a service, and the multiplier for the requested options that this service lacks.
type scaledSchedule struct {
	candidates []candidate
	multiplier decimal.Decimal
}

type assumptionKey struct {
	useSimilar bool
	model      string
	service    Service
}

func (l *List) loadAssumption(key assumptionKey) *assumption {
	if cached := l.assumptions[key]; cached != nil {
		return cached
	}
	found := l.findReferences(key.model, key.useSimilar)
	service := key.service.normalize()
	service.Region = cmp.Or(service.Region, found.region)
	created := &assumption{rates: map[string]*Rate{}}
	for _, reference := range found.models {
		var schedules []scaledSchedule
		for _, speed := range slices.Compact([]string{service.Speed, ""}) {
			for _, tier := range slices.Compact([]string{service.Tier, ""}) {
				for _, region := range slices.Compact([]string{service.Region, ""}) {
					unlisted := Service{
						strings.TrimPrefix(service.Tier, tier), strings.TrimPrefix(service.Speed, speed), strings.TrimPrefix(service.Region, region),
					}
					schedules = append(schedules, scaledSchedule{l.loadCandidates(reference, Service{tier, speed, region}), unlisted.getMaxMultiplier()})
				}
			}
		}
		created.sources = append(created.sources, schedules)
	}
	l.assumptions[key] = created
	return created
}

// AssumeRate returns a conservative rate for a request that has no listed one, or nil if its provider is unknown: for each
// kind of token, the highest rate of the model's references for that time, prompt size and service. The result has
// IsAssumed set, so it never equals a listed rate.
func (l *List) AssumeRate(request *usage.Request) *Rate {
	labels := request.Labels
	key := assumptionKey{model: labels.Model, service: Service{labels.Tier, labels.Speed, labels.Region}}
	if rate := l.selectAssumedRate(l.loadAssumption(key), request); rate != nil {
		return rate
	}
	key.useSimilar = true
	return l.selectAssumedRate(l.loadAssumption(key), request)
}

func (l *List) selectAssumedRate(assumed *assumption, request *usage.Request) *Rate {
	type selection struct {
		rate       *Rate
		multiplier decimal.Decimal
	}
	selections := make([]selection, 0, 8)
	key := make([]byte, 0, 64)
	for _, schedules := range assumed.sources {
		for i, schedule := range schedules {
			index := findCandidateIndex(schedule.candidates, request.Time, getPromptSize(request))
			if index >= 0 && schedule.candidates[index].rate.Input != nil {
				selections = append(selections, selection{schedule.candidates[index].rate, schedule.multiplier})
				key = append(key, byte(i), byte(index), byte(index>>8))
				break
			}
		}
		key = append(key, 0xff)
	}
	if len(selections) == 0 {
		return nil
	}
	if assumed.rates[string(key)] == nil {
		highest := Rate{IsAssumed: true}
		for _, selected := range selections {
			highest.raiseTo(selected.rate.fillMissing().scale(selected.multiplier))
		}
		assumed.rates[string(key)] = l.internRate(highest)
	}
	return assumed.rates[string(key)]
}

// fillMissing returns r, which must have an input rate, with each missing rate set to the highest known ratio to that.
func (r Rate) fillMissing() Rate {
	r.CacheRead = cmp.Or(r.CacheRead, r.Input)
	r.CacheWrite = cmp.Or(r.CacheWrite, new(r.Input.Mul(decimal.New(125, -2))))
	r.CacheWrite1h = cmp.Or(r.CacheWrite1h, new(r.Input.Mul(decimal.NewFromInt(2))))
	r.Output = cmp.Or(r.Output, r.Input) // only embedding models lack it
	r.WebSearch = cmp.Or(r.WebSearch, new(decimal.NewFromInt(webSearchUSD)))
	return r
}

// raiseTo sets each rate of r to the higher of it and that of other, which must have every rate.
func (r *Rate) raiseTo(other Rate) {
	otherFields := other.listFields()
	for i, field := range r.listFields() {
		if *field == nil || (*field).LessThan(**otherFields[i]) {
			*field = *otherFields[i]
		}
	}
}
