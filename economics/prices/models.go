package prices

import (
	_ "embed" // for the price files
	"encoding/json"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"majordomus/usage"
)

//go:generate node generate.mjs

// Each file has one model or alias per line, sorted by name, so that a lookup decodes
// only one line. The first line has an empty name, and the source and date of the file.
var (
	//go:embed builtin.jsonl
	generatedFile string
	//go:embed supplement.jsonl
	supplementFile string
)

// builtInEntry is one line of a price file.
type builtInEntry struct {
	Name         string  `json:"name"`
	Alias        string  `json:"alias"`
	HasSnapshots bool    `json:"snapshots"` // Name with a date suffix is the same model
	Source       string  `json:"source"`
	Date         string  `json:"date"`
	Prices       []Price `json:"prices"`
}

func parseLineName(line string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(line, `{"name":"`), `"`)
	return name
}

// findLine does a binary search of file for name. It returns the zero value if name is absent.
func findLine(file, name string) (entry builtInEntry) {
	getLine := func(offset int) string {
		line, _, _ := strings.Cut(file[strings.LastIndexByte(file[:offset], '\n')+1:], "\n")
		return line
	}
	line := getLine(sort.Search(len(file), func(offset int) bool { return parseLineName(getLine(offset)) >= name }))
	if parseLineName(line) == name {
		_ = json.Unmarshal([]byte(line), &entry) // the embedded files are valid
	}
	return entry
}

// findBuiltIn returns the entry for name. Its Name is empty, and it has no prices, if there is none.
func findBuiltIn(name string) builtInEntry {
	if entry := findLine(generatedFile, name); entry.Name != "" {
		return entry
	}
	return findLine(supplementFile, name)
}

var bedrockNamePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:arn:.*:(?:inference-profile|foundation-model)/)?(?:([a-z-]+)\.)?` +
		`(?:anthropic|openai)\.(.+?)(?:-v\d+(?::\d+)?)?$`)
})

// providerPrefixes precede "/" in the names of models that are sold at their developer's price.
var providerPrefixes = []string{
	"anthropic", "openai", "google", "gemini", "models", "x-ai", "xai", "deepseek", "mistral", "moonshotai", "bedrock", "vertex_ai",
}

// nameVariant is one of the names under which a model's prices may be listed.
type nameVariant struct {
	name    string
	regions []string // implied by a prefix that was stripped from name, most specific first
}

func normalizeName(model string) string { return strings.ToLower(strings.TrimSpace(model)) }

// resolveName returns the variants of model from the most specific to the canonical name.
func (l *List) resolveName(model string) (chain []nameVariant, hasCycle bool) {
	for current := (nameVariant{name: normalizeName(model)}); current.name != ""; current = l.simplifyName(current.name, current.regions) {
		if slices.ContainsFunc(chain, func(variant nameVariant) bool { return variant.name == current.name }) {
			return chain, true
		}
		chain = append(chain, current)
	}
	return chain, false
}

// simplifyName follows one alias or strips one platform-specific prefix or suffix. The result has an empty
// name if neither applies. Models are never matched by prefix, so a new model cannot inherit an old price.
func (l *List) simplifyName(name string, regions []string) nameVariant {
	if alias := l.overrides[name].Alias; alias != "" {
		return nameVariant{normalizeName(alias), regions}
	}
	if entry := findBuiltIn(name); entry.Name != "" {
		return nameVariant{entry.Alias, regions}
	}
	if redacted := usage.RedactModel(name); redacted != name && strings.Contains(redacted, "/") {
		return nameVariant{redacted, regions}
	}
	if base, ok := strings.CutSuffix(name, "[1m]"); ok {
		return nameVariant{base, regions}
	}
	if prefix, base, ok := strings.Cut(name, "/"); ok && slices.Contains(providerPrefixes, prefix) {
		return nameVariant{base, regions}
	}
	if strings.Contains(name, "anthropic.") || strings.Contains(name, "openai.") {
		if match := bedrockNamePattern().FindStringSubmatch(name); match != nil {
			return nameVariant{match[2], listBedrockRegions(match[1])}
		}
	}
	if base, version, ok := strings.Cut(name, "@"); ok {
		if _, err := time.Parse("20060102", version); err == nil || version == "default" {
			return nameVariant{strings.TrimSuffix(strings.TrimSuffix(base, "-v2")+"-"+version, "-default"), regions}
		}
	}
	return nameVariant{stripSnapshotDate(name), regions}
}

// listBedrockRegions returns the regions for the prefix of a Bedrock model ID. The built-in
// list stores the single price of all commercial regions under the region "bedrock".
func listBedrockRegions(prefix string) []string {
	switch prefix {
	case "global":
		return nil
	case "":
		return []string{"bedrock"}
	case "us-gov":
		return []string{prefix}
	}
	return []string{prefix, "bedrock"}
}

// stripSnapshotDate returns the model of which name is a snapshot, or "".
// A snapshot newer than the built-in list does not match, because its price may differ.
func stripSnapshotDate(name string) string {
	for _, layout := range []string{"-20060102", "-2006-01-02"} {
		base := name[:max(len(name)-len(layout), 0)]
		date, err := time.Parse(layout, name[len(base):])
		if err == nil && findBuiltIn(base).HasSnapshots && date.Format(time.DateOnly) <= findLine(generatedFile, "").Date {
			return base
		}
	}
	return ""
}

// FindSeller returns the provider that bills for model, such as "anthropic", "openai", "google" or "aws", or "" if unknown.
func (l *List) FindSeller(model string) string {
	chain, _ := l.resolveName(model)
	var family string
	for _, variant := range chain {
		switch name := variant.name; {
		case strings.HasPrefix(name, "bedrock/") || bedrockNamePattern().MatchString(name):
			return "aws"
		case strings.HasPrefix(name, "vertex_ai/") || strings.Contains(name, "@") && len(chain) > 1:
			return "google"
		}
		if _, seller, ok := strings.Cut(findBuiltIn(variant.name).Source, ", "); ok && !strings.Contains(seller, " ") {
			return seller
		}
		family, _, _ = strings.Cut(variant.name, "-")
	}
	// The model may be newer than the built-in list.
	return map[string]string{"claude": "anthropic", "gpt": "openai", "gemini": "google"}[family]
}
