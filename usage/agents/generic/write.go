package generic

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"iter"
	"strconv"

	"github.com/goccy/go-json"
	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/usage"
)

// Format is an output format that [Write] can produce.
type Format string

// The output formats.
const (
	JSONLines Format = "jsonl"
	CSV       Format = "csv"
	// JSON is one array.
	JSON Format = "json"
)

const classEstimated = "estimated"

// Record is a record of the format with its canonical field names. The JSON schema is generated from it.
type Record struct {
	ID      string        `json:"id,omitempty"`
	Time    usage.Instant `json:"time"`
	Model   string        `json:"model"`
	Task    string        `json:"task,omitempty"`
	Session string        `json:"session,omitempty"`

	Input        *int64 `json:"input,omitempty" jsonschema:"minimum=0"`
	CacheRead    *int64 `json:"cache_read,omitempty" jsonschema:"minimum=0"`
	CacheWrite   *int64 `json:"cache_write,omitempty" jsonschema:"minimum=0"`
	CacheWrite1h *int64 `json:"cache_write_1h,omitempty" jsonschema:"minimum=0"`
	Output       *int64 `json:"output,omitempty" jsonschema:"minimum=0"`
	WebSearches  uint32 `json:"web_searches,omitempty" jsonschema:"minimum=0"`

	Class       string        `json:"class,omitempty" jsonschema:"enum=reported,enum=estimated"`
	BilledUSD   string        `json:"billed_usd,omitempty" jsonschema:"oneof_type=string;number"`
	AgentUSD    string        `json:"agent_usd,omitempty" jsonschema:"oneof_type=string;number"`
	BillingMode usage.Billing `json:"billing_mode,omitempty" jsonschema:"enum=metered,enum=subscription,enum=credit_grant,enum=local,enum=unknown"`

	Agent      string                  `json:"agent,omitempty"`
	Thread     string                  `json:"thread,omitempty"`
	Tier       string                  `json:"tier,omitempty"`
	Speed      string                  `json:"speed,omitempty"`
	Region     string                  `json:"region,omitempty"`
	Form       usage.Form              `json:"form,omitempty" jsonschema:"enum=echo,enum=run-total,enum=session-total,enum=part,enum=turn"`
	LowerBound bool                    `json:"lower_bound,omitempty"`
	TaskKind   usage.TaskKind          `json:"task_kind,omitempty" jsonschema:"enum=issue,enum=key,enum=branch"`
	Via        usage.AttributionMethod `json:"via,omitempty"`
	Key        string                  `json:"key,omitempty"`
}

// Write writes requests so that [Source] parses the same requests back, including their keys.
func Write(w io.Writer, format Format, requests iter.Seq[usage.Request]) error {
	buffered := bufio.NewWriter(w) // Flush returns its first write error.
	switch format {
	case JSONLines:
		encoder := json.NewEncoder(buffered)
		for request := range requests {
			if err := encoder.Encode(newRecord(request)); err != nil {
				return err
			}
		}
		return buffered.Flush()
	case JSON:
		separator := "["
		closing := "[]\n"
		for request := range requests {
			data, err := json.MarshalIndent(newRecord(request), "  ", "  ")
			if err != nil {
				return err
			}
			_, _ = fmt.Fprintf(buffered, "%s\n  %s", separator, data)
			separator = ","
			closing = "\n]\n"
		}
		_, _ = buffered.WriteString(closing)
		return buffered.Flush()
	case CSV:
		return writeCSV(csv.NewWriter(w), requests)
	}
	return finding.Errorf("unknown usage format %.40q", format).WithFix("write jsonl, json or csv")
}

func writeCSV(table *csv.Writer, requests iter.Seq[usage.Request]) error {
	var cells [fieldTotal]string
	for f := range fieldTotal {
		cells[f] = f.String()
	}
	if err := table.Write(cells[:]); err != nil {
		return err
	}
	for r := range requests {
		for f, cell := range newRecord(r).formatCells() {
			cells[f] = parse.EscapeCell(cell)
		}
		if err := table.Write(cells[:]); err != nil {
			return err
		}
	}
	table.Flush()
	return table.Error()
}

func newRecord(r usage.Request) Record {
	l := r.Labels
	record := Record{
		Time: r.Time, Model: l.Model, Task: l.Task.Name, Session: l.Session, WebSearches: r.WebSearches,
		BillingMode: l.Billing, Agent: cmp.Or(l.Agent, defaultAgent), Thread: l.Thread, Tier: l.Tier, Speed: l.Speed, Region: l.Region,
		Form: l.Form, LowerBound: l.LowerBound, TaskKind: l.Task.Kind, Via: l.Via, Key: r.Key.String(),
	}
	if !l.Uncounted && !l.IsInputUnknown {
		record.Input = &r.Tokens.Input
	}
	if !l.Uncounted && !l.IsOutputUnknown {
		record.Output = &r.Tokens.Output
	}
	if !l.Uncounted {
		record.CacheRead = &r.Tokens.CacheRead
		record.CacheWrite = &r.Tokens.CacheWrite
		record.CacheWrite1h = &r.Tokens.CacheWrite1h
	}
	if l.Estimated {
		record.Class = classEstimated
	}
	if r.Cost != nil {
		record.ID = r.Cost.ResponseID
		record.BilledUSD = formatDollars(r.Cost.Billed)
		record.AgentUSD = formatDollars(r.Cost.AgentEstimate)
	}
	return record
}

// formatDollars never writes exactly three decimals, which a parser could mistake for a thousands group.
func formatDollars(amount decimal.NullDecimal) string {
	switch d := amount.Decimal; {
	case !amount.Valid:
		return ""
	case d.Equal(d.Truncate(3)) && !d.Equal(d.Truncate(2)):
		return d.StringFixed(4)
	}
	return amount.Decimal.String()
}

func (r Record) formatCells() [fieldTotal]string {
	count := func(n *int64) string {
		if n == nil {
			return ""
		}
		return strconv.FormatInt(*n, 10)
	}
	return [fieldTotal]string{
		fieldTime: r.Time.String(), fieldModel: r.Model, fieldTask: r.Task, fieldSession: r.Session,
		fieldInput: count(r.Input), fieldCacheRead: count(r.CacheRead), fieldCacheWrite: count(r.CacheWrite),
		fieldCacheWrite1h: count(r.CacheWrite1h), fieldOutput: count(r.Output), fieldWebSearches: count(new(int64(r.WebSearches))),
		fieldClass: r.Class, fieldBilledUSD: r.BilledUSD, fieldAgentUSD: r.AgentUSD, fieldBillingMode: string(r.BillingMode),
		fieldAgent: r.Agent, fieldThread: r.Thread, fieldTier: r.Tier, fieldSpeed: r.Speed, fieldRegion: r.Region,
		fieldForm: string(r.Form), fieldLowerBound: strconv.FormatBool(r.LowerBound), fieldTaskKind: string(r.TaskKind),
		fieldVia: string(r.Via), fieldKey: r.Key, fieldID: r.ID,
	}
}
