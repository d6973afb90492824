package generic

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// field is a column of the format.
type field int

// The fields before fieldTotal are exported, in this order. The others are only imported.
const (
	fieldTime field = iota
	fieldModel
	fieldTask
	fieldSession
	fieldInput
	fieldCacheRead
	fieldCacheWrite
	fieldCacheWrite1h
	fieldOutput
	fieldWebSearches
	fieldClass
	fieldBilledUSD
	fieldAgentUSD
	fieldBillingMode
	fieldAgent
	fieldThread
	fieldTier
	fieldSpeed
	fieldRegion
	fieldForm
	fieldLowerBound
	fieldTaskKind
	fieldVia
	fieldKey
	fieldID
	fieldTotal
	fieldReasoning
	fieldPrompt
	numFields
)

// fieldNames contains each field's name, followed by its aliases in order of precedence.
var fieldNames = [numFields]string{
	fieldTime:         "time|timestamp|datetime|created_at|ts|date",
	fieldModel:        "model|model_name|model_id",
	fieldTask:         "task|task_id",
	fieldSession:      "session|session_id",
	fieldInput:        "input|input_tokens|tokens_in|uncached_input_tokens",
	fieldCacheRead:    "cache_read|cache_read_tokens|cache_read_input_tokens",
	fieldCacheWrite:   "cache_write|cache_write_tokens|cache_write_5m|cache_write_5m_tokens|cache_creation_tokens|cache_creation_input_tokens",
	fieldCacheWrite1h: "cache_write_1h|cache_write_1h_tokens",
	fieldOutput:       "output|output_tokens|tokens_out|completion_tokens",
	fieldWebSearches:  "web_searches|web_search_requests",
	fieldClass:        "class",
	fieldBilledUSD:    "billed_usd|billed",
	fieldAgentUSD:     "agent_usd",
	fieldBillingMode:  "billing_mode|billing",
	fieldAgent:        "agent",
	fieldThread:       "thread",
	fieldTier:         "tier|service_tier",
	fieldSpeed:        "speed",
	fieldRegion:       "region",
	fieldForm:         "form",
	fieldLowerBound:   "lower_bound",
	fieldTaskKind:     "task_kind",
	fieldVia:          "via",
	fieldKey:          "key",
	fieldTotal:        "total_tokens",
	fieldReasoning:    "reasoning_tokens|thinking_tokens",
	fieldPrompt:       "prompt_tokens",
	fieldID:           "id|request_id",
}

func (f field) String() string {
	name, _, _ := strings.Cut(fieldNames[f], "|")
	return name
}

func (f field) isCount() bool {
	return f >= fieldInput && f <= fieldWebSearches || f >= fieldTotal && f <= fieldPrompt
}

// joinFieldNames returns all names of fields as alternatives in the syntax of [parse.OpenTable].
func joinFieldNames(fields ...field) string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = fieldNames[f]
	}
	return strings.Join(names, "|")
}

// fieldAlias is the field that a column name refers to. If two columns refer to one field, the lower rank is used.
type fieldAlias struct {
	field field
	rank  int
}

var getFieldAliases = sync.OnceValue(func() map[string]fieldAlias {
	all := map[string]fieldAlias{}
	for f := range numFields {
		for rank, name := range strings.Split(fieldNames[f], "|") {
			all[parse.NormalizeName(name)] = fieldAlias{f, rank}
		}
	}
	return all
})

// columnMap maps fields to the columns of a record.
type columnMap struct {
	names []string
	// columns contains indexes into names, or parse.NoColumn.
	columns [numFields]parse.Column
	// ignoredColumns are not read, but may contain usage.
	ignoredColumns []parse.Column
}

func newColumnMap(names []string) *columnMap {
	m := columnMap{names: names}
	var ranks [numFields]int
	for f := range m.columns {
		m.columns[f] = parse.NoColumn
	}
	for i, name := range names {
		column := parse.Column(i)
		alias, ok := getFieldAliases()[parse.NormalizeName(name)]
		if !ok {
			if isUsageLike(parse.NormalizeName(name)) || isCountName(name) {
				m.ignoredColumns = append(m.ignoredColumns, column)
			}
			continue
		}
		if m.columns[alias.field] == parse.NoColumn || alias.rank < ranks[alias.field] {
			column, m.columns[alias.field] = m.columns[alias.field], column
			ranks[alias.field] = alias.rank
		}
		if column != parse.NoColumn && alias.field.isCount() {
			m.ignoredColumns = append(m.ignoredColumns, column)
		}
	}
	// With count columns, "total" is their sum or cost. Without them, it may be the only usage.
	total := slices.IndexFunc(names, func(name string) bool { return parse.NormalizeName(name) == "total" })
	if total >= 0 && max(slices.Max(m.columns[fieldInput:fieldOutput+1]), m.columns[fieldPrompt]) == parse.NoColumn {
		m.ignoredColumns = append(m.ignoredColumns, parse.Column(total))
	}
	return &m
}

func isUsageLike(key string) bool {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(key, word) })
	}
	if suggestFieldName(key) != "" || key == "usage" || key == "in" || key == "out" {
		return true
	}
	return has("token", "cache", "input", "output") && !strings.HasSuffix(key, "id") && !strings.HasSuffix(key, "ms") &&
		!has("max", "limit", "cost", "price", "usd", "rate", "ratio", "persec", "first", "bytes", "chars", "hit", "ttl")
}

// isCountName reports whether name consists of words that programs use for token counts, such as "completion" or "n_out".
func isCountName(name string) bool {
	hasKind := false
	for word := range strings.FieldsFuncSeq(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) }) {
		word = strings.TrimPrefix(strings.TrimSuffix(strings.TrimSuffix(word, "s"), "count"), "num")
		switch word {
		case "in", "out", "prompt", "completion", "generated", "generation", "gen", "response", "reply", "answer", "candidate", "reasoning",
			"thinking", "thought", "tok", "tkn", "eval", "predicted", "context", "read", "write", "written", "sent", "received":
			hasKind = true
		case "", "n", "nb", "cnt", "total", "used", "length", "len":
		default:
			return false
		}
	}
	return hasKind
}

// suggestFieldName returns the count or amount field that name is a misspelling of, or "".
func suggestFieldName(name string) string {
	candidates := joinFieldNames(fieldInput, fieldCacheRead, fieldCacheWrite, fieldCacheWrite1h, fieldOutput) + "|billed_usd"
	closest := finding.FindClosest(name, strings.Split(candidates, "|"))
	if strings.Contains(name, "out") && !strings.Contains(closest, "out") { // The two directions differ by few letters.
		return ""
	}
	return closest
}

// checkIgnoredColumns rejects a row that has a non-zero number in an ignored column.
func (m *columnMap) checkIgnoredColumns(r row) error {
	for _, column := range m.ignoredColumns {
		name := m.names[column]
		text := r.Text(column)
		amount, err := r.Amount(column)
		if (err != nil || amount.IsZero()) && (strings.IndexAny(text, "{-0123456789") != 0 || !strings.ContainsAny(text, "123456789")) {
			continue
		}
		if alias, ok := getFieldAliases()[parse.NormalizeName(name)]; ok {
			if used := m.columns[alias.field]; r.Text(used) != text {
				return finding.Errorf("%.40q and %.40q give different counts of the same kind", m.names[used], name).WithFix("keep one of them")
			}
			continue
		}
		fix := "remove it, or rename it to one of input, cache_read, cache_write, cache_write_1h and output, which do not overlap"
		if nearest := suggestFieldName(parse.NormalizeName(name)); nearest != "" {
			fix = "rename it to " + nearest + ", or remove it"
		}
		return finding.Errorf("%.40q looks like usage and is not a known field", name).WithFix(fix)
	}
	return nil
}
