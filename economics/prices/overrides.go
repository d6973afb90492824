package prices

import (
	"slices"
	"strings"

	"github.com/shopspring/decimal"
	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/usage"
)

// Overrides contains the policy's prices, keyed by model name.
type Overrides map[string]Entry

// Entry is the policy's entry for one model name: either an alias or prices.
type Entry struct {
	Alias   string   // the model that this name refers to
	Aliases []string // other names that refer to this one
	Prices  []Price
	Line    int // for the errors of [New]
}

// entrySchema describes one YAML mapping of an entry to the schema generator.
type entrySchema struct {
	Input        string   `yaml:"input,omitempty" jsonschema_description:"US dollars a million uncached input tokens."`
	CacheRead    string   `yaml:"cache_read,omitempty" jsonschema_description:"US dollars a million tokens read from the cache."`
	CacheWrite   string   `yaml:"cache_write,omitempty" jsonschema_description:"US dollars a million tokens written to the cache."`
	CacheWrite1h string   `yaml:"cache_write_1h,omitempty" jsonschema_description:"US dollars a million tokens written to the one-hour cache."`
	Output       string   `yaml:"output,omitempty" jsonschema_description:"US dollars a million output tokens, reasoning included."`
	WebSearch    string   `yaml:"web_search,omitempty" jsonschema_description:"US dollars a thousand web searches."`
	From         string   `yaml:"from,omitempty" jsonschema_description:"When this price took effect."`
	Above        string   `yaml:"above,omitempty" jsonschema_description:"The prompt size, in tokens, past which the whole request has this price."`
	Tier         string   `yaml:"tier,omitempty" jsonschema_description:"The service tier that this price is for, such as priority or batch."`
	Speed        string   `yaml:"speed,omitempty" jsonschema_description:"The speed that this price is for, such as fast."`
	Region       string   `yaml:"region,omitempty" jsonschema_description:"The region that this price is for, such as us."`
	Alias        string   `yaml:"alias,omitempty" jsonschema_description:"The model that this name stands for, in place of prices."`
	Aliases      []string `yaml:"aliases,omitempty" jsonschema_description:"Other names for this model."`
}

// JSONSchemaAnyOf returns the two forms of an Entry in generated schemas: one mapping, or a list of them.
func (Entry) JSONSchemaAnyOf() []any { return []any{entrySchema{}, []entrySchema{}} }

const maxPrices = 1000

var entryKeys = []string{"input", "cache_read", "cache_write", "cache_write_1h", "output", "web_search",
	"from", "above", "tier", "speed", "region", "alias", "aliases"}

// UnmarshalYAML parses a node from [parse.YAML] and validates the result with [New]. Errors have a line but no path.
func (o *Overrides) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode && node.Tag != "!!null" {
		return newError(node.Line, "write my-model: {input: 3, output: 15}", "prices is not a mapping of model names")
	}
	*o = Overrides{}
	for pair := range slices.Chunk(node.Content, 2) {
		name, err := parseName(pair[0])
		if err != nil {
			return finding.WithLocation(err, "", pair[0].Line)
		}
		entry := Entry{Line: pair[0].Line}
		if err := entry.parseNode(pair[1]); err != nil {
			located := finding.WithLocation(err, "", entry.Line)
			located.Message = "the price of " + name + ": " + located.Message
			return located
		}
		(*o)[name] = entry
	}
	_, err := New(*o)
	return err
}

func (e *Entry) parseNode(node *yaml.Node) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode && len(node.Content) > 0 {
		items = node.Content
	}
	for _, item := range items {
		if err := e.parseItem(item); err != nil {
			return finding.WithLocation(err, "", item.Line)
		}
	}
	if e.Alias != "" && len(e.Prices) > 0 {
		return newError(0, "remove one of them", "it has both an alias and rates")
	}
	for _, p := range e.Prices {
		if !e.hasPrice(p.Service, p.From, 0) {
			return newError(0, "list a rate with the same from, tier, speed and region, and no above",
				"there is no rate for prompts of up to %d tokens", p.AboveTokens)
		}
	}
	return nil
}

func (e *Entry) hasPrice(service Service, from usage.Instant, above int64) bool {
	return slices.ContainsFunc(e.Prices, func(p Price) bool { return p.Service == service && p.From == from && p.AboveTokens == above })
}

func (e *Entry) parseItem(item *yaml.Node) error {
	if item.Kind != yaml.MappingNode || len(item.Content) == 0 {
		return newError(0, "write {input: 3, output: 15}, a list of such rates, or {alias: MODEL}", "no rates are defined")
	}
	var price Price
	hasOnlyAliases := true
	for pair := range slices.Chunk(item.Content, 2) {
		if err := e.parseKey(&price, pair[0].Value, pair[1]); err != nil {
			return finding.WithLocation(err, "", pair[0].Line)
		}
		hasOnlyAliases = hasOnlyAliases && strings.HasPrefix(pair[0].Value, "alias")
	}
	price.Service = price.normalize()
	switch {
	case hasOnlyAliases:
		return nil
	case price.Input == nil || price.Output == nil:
		return newError(0, "set both, in USD per million tokens; 0 means free", "a rate requires input and output")
	case e.hasPrice(price.Service, price.From, price.AboveTokens):
		return newError(0, "distinguish them with from, above, tier, speed or region", "two rates apply to the same requests")
	case len(e.Prices) == maxPrices:
		return newError(0, "remove unused rates", "there are more than 1,000 rates")
	}
	e.Prices = append(e.Prices, price)
	return nil
}

func (e *Entry) parseKey(p *Price, key string, value *yaml.Node) (err error) {
	amountFields := map[string]**decimal.Decimal{
		"input": &p.Input, "cache_read": &p.CacheRead, "cache_write": &p.CacheWrite,
		"cache_write_1h": &p.CacheWrite1h, "output": &p.Output, "web_search": &p.WebSearch,
	}
	nameFields := map[string]*string{"tier": &p.Tier, "speed": &p.Speed, "region": &p.Region, "alias": &e.Alias}
	switch {
	case amountFields[key] != nil:
		*amountFields[key] = new(decimal.Decimal)
		**amountFields[key], err = parse.Amount(value.Value)
	case nameFields[key] != nil:
		*nameFields[key], err = parseName(value)
	case key == "above":
		p.AboveTokens, err = parse.Count(value.Value)
	case key == "from":
		p.From, err = parseStartTime(value.Value)
	case key == "aliases":
		err = e.parseAliases(value)
	default:
		fix := "use " + strings.Join(entryKeys, ", ")
		if nearest := finding.FindClosest(key, entryKeys); nearest != "" {
			fix = "write " + nearest
		}
		err = newError(0, fix, "unknown price key %.40q", key)
	}
	return err
}

func (e *Entry) parseAliases(list *yaml.Node) error {
	if list.Kind != yaml.SequenceNode {
		return newError(0, "write aliases: [NAME, NAME]", "aliases is not a list")
	}
	for _, item := range list.Content {
		name, err := parseName(item)
		if err != nil {
			return err
		}
		e.Aliases = append(e.Aliases, name)
	}
	return nil
}

func parseStartTime(text string) (usage.Instant, error) {
	start, err := parse.Time(text)
	if err == nil && !usage.NewInstant(start).IsPlausible() {
		err = newError(0, "write a date between 2000 and 2200, or omit from", "the date %.40q is out of range", text)
	}
	return usage.NewInstant(start), err
}

func parseName(node *yaml.Node) (string, error) {
	text := strings.TrimSpace(node.Value)
	if node.Tag == "!!null" || text == "" || len(text) > usage.MaxNameBytes || finding.Sanitize(text) != text {
		return "", newError(node.Line, "write one name, of at most 512 bytes of printable text", "invalid name %.40q", text)
	}
	return text, nil
}

func newError(line int, fix, format string, args ...any) error {
	return finding.WithLocation(finding.Errorf(format, args...).WithFix(fix), "", line)
}
