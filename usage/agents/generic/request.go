package generic

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"
	"golang.org/x/text/unicode/norm"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents"
	"majordomus/usage/agents/internal/extract"
)

// fileParser accumulates the requests of one file.
type fileParser struct {
	extract.Collector
	occurrences map[usage.Key]int
	// indexByKey contains the index in Records of the first row with each ID, time and model.
	indexByKey map[usage.Key]int32
}

// rowReader reads the fields of one row, and stores the first error.
type rowReader struct {
	*columnMap
	row row
	err error
}

func (p *fileParser) addRow(columns *columnMap, source row) error {
	r := rowReader{columnMap: columns, row: source, err: columns.checkIgnoredColumns(source)}
	request := usage.Request{Time: r.readTime(), Tokens: r.readTokens()}
	labels := r.readLabels()
	searches := r.readCount(fieldWebSearches)
	if searches > math.MaxUint32 {
		r.rejectRow("write the actual count", "web_searches: %d is too large", searches)
	}
	request.WebSearches = uint32(searches)
	cost := usage.SourceCost{AgentEstimate: r.readAmount(fieldAgentUSD), Billed: r.readAmount(fieldBilledUSD)}
	id := r.readName(fieldID)
	// Exports always have an agent. In another program's file, "key" may be the name of an API key.
	isExported := request.Key.UnmarshalText([]byte(r.readText(fieldKey))) == nil && r.readText(fieldAgent) != ""
	isGatewayRow := labels.Form == usage.FormSingle && (isExported || mayRepeatAgent(id, labels.Agent, cost)) || labels.Form == usage.FormTurn && isExported
	if id != "" && isGatewayRow {
		cost.ResponseID = extract.RedactResponseID(id)
	}
	if cost.AgentEstimate.Valid || cost.Billed.Valid || cost.ResponseID != "" {
		request.Cost = &cost
	}
	var err error
	request.Labels, err = p.InternLabels(labels)
	if err != nil {
		r.rejectRow("remove line breaks and control characters from it", "%v", err)
		return r.err
	}
	if !isExported {
		if labels.Model == "" {
			r.rejectRow("give each record the name of its model", "the record has no model")
		}
		request.Key = p.buildKey(id, request)
	}
	record := usage.Record{Request: request, HasLocalID: !isExported && id != ""}
	if record.HasLocalID && !p.isConsistent(&request) {
		r.rejectRow("give each request its own id, or remove the id field", "an earlier record has the id %.40q, the same time and model, and another session or other counts", id)
	}
	p.Records = append(p.Records, record)
	return r.err
}

// mayRepeatAgent reports whether a row may describe a request that an agent logs too.
// Such a row costs more to store and to read, so another program's own requests are not marked.
func mayRepeatAgent(id, agent string, cost usage.SourceCost) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(id, prefix) }
	return cost.Billed.Valid || agent != defaultAgent && agents.Find(agent).Name != "" ||
		slices.ContainsFunc([]string{"req_", "msg_", "resp_", "chatcmpl-", "gen-"}, hasPrefix)
}

// isConsistent reports whether request, which is about to be appended, is the first with its key or a copy of the first.
func (p *fileParser) isConsistent(request *usage.Request) bool {
	index, exists := p.indexByKey[request.Key]
	if !exists {
		p.indexByKey[request.Key] = int32(len(p.Records))
		return true
	}
	first := &p.Records[index]
	return first.Tokens == request.Tokens && first.Labels.Session == request.Labels.Session && first.Labels.Agent == request.Labels.Agent
}

func (p *fileParser) buildKey(id string, request usage.Request) usage.Key {
	format := func(n int64) string { return strconv.FormatInt(n, 10) }
	timestamp := format(int64(request.Time))
	model := strings.ToLower(request.Labels.Model)
	if id != "" {
		return usage.NewKey(defaultAgent, id, timestamp, model)
	}
	tokens := request.Tokens
	digest := usage.NewKey(timestamp, model, request.Labels.Task.Name, request.Labels.Session,
		format(tokens.Input), format(tokens.CacheRead), format(tokens.CacheWrite), format(tokens.CacheWrite1h), format(tokens.Output))
	p.occurrences[digest]++
	return usage.NewKey(defaultAgent+"-content", digest.String(), strconv.Itoa(p.occurrences[digest]-1))
}

func (r *rowReader) rejectRow(fix, format string, args ...any) {
	r.err = cmp.Or(r.err, error(finding.Errorf(format, args...).WithFix(fix)))
}

// readText normalizes to NFC, because some editors save accents as combining characters.
func (r *rowReader) readText(f field) string { return norm.NFC.String(r.row.Text(r.columns[f])) }

func (r *rowReader) hasAny(fields ...field) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return r.row.Text(r.columns[f]) != "" })
}

func (r *rowReader) readName(f field) string {
	name := r.readText(f)
	if len(name) > usage.MaxNameBytes {
		r.rejectRow("shorten it", "%s is longer than %d bytes", f, usage.MaxNameBytes)
	} else if strings.HasPrefix(name, `{"`) || strings.HasPrefix(name, `["`) {
		r.rejectRow("write a string", "%s is a JSON object or list", f)
	}
	return name
}

func (r *rowReader) readCount(f field) int64 {
	if r.readText(f) == "" {
		return 0
	}
	count, err := r.row.Count(r.columns[f])
	r.err = cmp.Or(r.err, err)
	return count
}

func (r *rowReader) readAmount(f field) decimal.NullDecimal {
	if r.readText(f) == "" {
		return decimal.NullDecimal{}
	}
	amount, err := r.row.Amount(r.columns[f])
	r.err = cmp.Or(r.err, err)
	return decimal.NewNullDecimal(amount)
}

func (r *rowReader) readTime() usage.Instant {
	if r.readText(fieldTime) == "" {
		r.rejectRow("give each record a timestamp such as 2027-01-31T09:30:00Z", "the record has no time")
		return 0
	}
	timestamp, err := r.row.Time(r.columns[fieldTime])
	r.err = cmp.Or(r.err, err)
	if !usage.NewInstant(timestamp).IsPlausible() {
		r.rejectRow("write a time between 2000 and 2200", "the time %.40q is out of range", r.readText(fieldTime))
	}
	return usage.NewInstant(timestamp)
}

// readTokens also validates the prompt, total and reasoning counts, which overlap the others and are never added.
func (r *rowReader) readTokens() usage.Tokens {
	t := usage.Tokens{
		Input: r.readCount(fieldInput), CacheRead: r.readCount(fieldCacheRead), CacheWrite: r.readCount(fieldCacheWrite),
		CacheWrite1h: r.readCount(fieldCacheWrite1h), Output: r.readCount(fieldOutput),
	}
	prompt := r.readCount(fieldPrompt)
	switch {
	case r.readText(fieldInput) == "" && t.Prompt() == 0:
		t.Input = prompt
	case r.readText(fieldPrompt) != "" && (r.readText(fieldInput) == "" || prompt != t.Prompt() && prompt != t.Input):
		r.rejectRow("write the uncached token count as input", "prompt_tokens may or may not include the cached tokens")
	}
	total := r.readCount(fieldTotal)
	if r.readText(fieldTotal) != "" && total != t.Total() {
		r.rejectRow("give input, cache_read, cache_write and output so that they do not overlap",
			"total_tokens is %d, and the counts add up to %d", total, t.Total())
	}
	if r.readCount(fieldReasoning) > t.Output {
		r.rejectRow("include reasoning tokens in output", "there are more reasoning tokens than output tokens")
	}
	return t
}

func (r *rowReader) readLabels() usage.Labels {
	l := usage.Labels{
		Task:  usage.Task{Name: r.readText(fieldTask), Kind: readEnum(r, fieldTaskKind, usage.IssueTask, usage.KeyTask, usage.BranchTask)},
		Via:   readEnum(r, fieldVia, usage.ViaDeclared, usage.ViaStarted, usage.ViaReflog, usage.ViaClient, usage.ViaLeadIn, usage.ViaAssigned),
		Agent: cmp.Or(r.readName(fieldAgent), defaultAgent), Session: r.readName(fieldSession), Thread: r.readName(fieldThread),
		Model: r.readName(fieldModel), Tier: usage.NormalizeService(r.readName(fieldTier)),
		Speed: usage.NormalizeService(r.readName(fieldSpeed)), Region: usage.NormalizeService(r.readName(fieldRegion)),
		Form: readEnum(r, fieldForm, usage.FormEcho, usage.FormRunTotal, usage.FormSessionTotal, usage.FormPart, usage.FormTurn),

		Estimated:  readEnum(r, fieldClass, "reported", classEstimated) == classEstimated,
		LowerBound: slices.Contains([]string{"true", "yes", "1"}, readEnum(r, fieldLowerBound, "true", "false", "yes", "no", "1", "0")),
	}
	// A total that equals the sum shows that the counts left out are zero. Many models have no cache, so those counts default to zero.
	hasTotal := r.hasAny(fieldTotal)
	l.SetMissingCounts(!hasTotal && !r.hasAny(fieldInput, fieldPrompt), !hasTotal && !r.hasAny(fieldOutput))
	if l.Uncounted && r.hasAny(fieldCacheRead, fieldCacheWrite, fieldCacheWrite1h) {
		l.Uncounted = false
		l.IsInputUnknown = true
		l.IsOutputUnknown = true
	}
	if l.Task.Name == "" {
		l.Task.Kind = ""
	} else {
		r.err = cmp.Or(r.err, usage.ValidateTaskName(l.Task.Name))
	}
	if mode := r.readText(fieldBillingMode); mode != "" {
		var err error
		l.Billing, err = usage.ParseBilling(mode)
		r.err = cmp.Or(r.err, err)
	}
	return l
}

// readEnum reads a field that is empty or one of choices, ignoring case.
func readEnum[T ~string](r *rowReader, f field, choices ...T) T {
	text := r.readText(f)
	if text == "" {
		return ""
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
		if parse.NormalizeName(text) == parse.NormalizeName(names[i]) {
			return choice
		}
	}
	r.rejectRow("write one of "+strings.Join(names, ", "), "%s: unknown value %.40q", f, text)
	return ""
}
