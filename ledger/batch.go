package ledger

import (
	"fmt"
	"math"
	"slices"

	"github.com/shopspring/decimal"

	"majordomus/usage"
)

// Batch stores requests that have identical labels. Keys, Rows and the lists of
// dollars are parallel, with one entry per request.
type Batch struct {
	Via           usage.AttributionMethod `json:"via,omitempty"`
	Agent         string                  `json:"agent,omitempty"`
	Session       string                  `json:"session,omitempty"`
	Thread        string                  `json:"thread,omitempty"`
	Model         string                  `json:"model,omitempty"`
	Tier          string                  `json:"tier,omitempty"`
	Speed         string                  `json:"speed,omitempty"`
	Region        string                  `json:"region,omitempty"`
	Billing       usage.Billing           `json:"billing,omitempty" jsonschema:"enum=metered,enum=subscription,enum=credit_grant,enum=local"`
	Form          usage.Form              `json:"form,omitempty" jsonschema:"enum=echo,enum=run-total,enum=session-total,enum=part,enum=turn"`
	Guessed       bool                    `json:"guessed,omitempty"`
	LowerBound    bool                    `json:"lower_bound,omitempty"`
	Uncounted     bool                    `json:"uncounted,omitempty"`
	InputUnknown  bool                    `json:"input_unknown,omitempty"`
	OutputUnknown bool                    `json:"output_unknown,omitempty"`

	// Columns names the values of a row. An all-zero column is omitted.
	Columns []string    `json:"columns" jsonschema:"enum=ms,enum=input,enum=cache_read,enum=cache_write,enum=cache_write_1h,enum=output,enum=web_searches"`
	Keys    []usage.Key `json:"keys"`
	Rows    [][]int64   `json:"rows"`
	// AgentUSD and BilledUSD contain "" for a request that has no such amount.
	AgentUSD  []string `json:"agent_usd,omitempty"`
	BilledUSD []string `json:"billed_usd,omitempty"`
	// ResponseIDs contains "" for a request that is not a gateway row.
	ResponseIDs []string `json:"response_ids,omitempty"`
}

// columnNames is the column order of a [row]. "ms" is the offset from the event's time.
var columnNames = [...]string{"ms", "input", "cache_read", "cache_write", "cache_write_1h", "output", "web_searches"}

type row [len(columnNames)]int64

// buildBatchEvent encodes requests that have equal labels and are sorted by time.
func buildBatchEvent(requests []*usage.Request) Event {
	l := requests[0].Labels
	start := requests[0].Time
	b := &Batch{
		Via: l.Via, Agent: l.Agent, Session: l.Session, Thread: l.Thread, Model: l.Model,
		Tier: l.Tier, Speed: l.Speed, Region: l.Region, Billing: l.Billing, Form: l.Form,
		Guessed: l.Estimated, LowerBound: l.LowerBound, Uncounted: l.Uncounted, InputUnknown: l.IsInputUnknown, OutputUnknown: l.IsOutputUnknown,
		Keys: make([]usage.Key, len(requests)), Rows: make([][]int64, len(requests)),
		AgentUSD:  formatDollars(requests, func(q *usage.SourceCost) decimal.NullDecimal { return q.AgentEstimate }),
		BilledUSD: formatDollars(requests, func(q *usage.SourceCost) decimal.NullDecimal { return q.Billed }),
	}
	rows := make([]row, len(requests))
	for i, r := range requests {
		t := r.Tokens
		rows[i] = row{int64(r.Time - start), t.Input, t.CacheRead, t.CacheWrite, t.CacheWrite1h, t.Output, int64(r.WebSearches)}
		b.Keys[i] = r.Key
		if r.IsGatewayRow() {
			if b.ResponseIDs == nil {
				b.ResponseIDs = make([]string, len(requests))
			}
			b.ResponseIDs[i] = r.Cost.ResponseID
		}
		b.Rows[i] = rows[i][:0]
	}
	for c, name := range columnNames {
		if c == 0 || slices.ContainsFunc(rows, func(r row) bool { return r[c] != 0 }) {
			b.Columns = append(b.Columns, name)
			for i := range rows {
				b.Rows[i] = append(b.Rows[i], rows[i][c]) // compacts in place: the write index never exceeds c
			}
		}
	}
	event := NewEvent(KindUsage, l.Task, start)
	event.Origin = l.Origin
	event.Usage = b
	return event
}

func formatDollars(requests []*usage.Request, getAmount func(*usage.SourceCost) decimal.NullDecimal) []string {
	var amounts []string
	for i, r := range requests {
		if r.Cost == nil || !getAmount(r.Cost).Valid {
			continue
		}
		if amounts == nil {
			amounts = make([]string, len(requests))
		}
		amounts[i] = getAmount(r.Cost).Decimal.Round(maxDecimalPlaces).String()
	}
	return amounts
}

// appendRequests appends the rows of the usage event e to requests.
func appendRequests(requests []usage.Request, e *Event) ([]usage.Request, error) {
	b := e.Usage
	indexes, err := b.findColumnIndexes()
	if err != nil {
		return nil, err
	}
	labels := &usage.Labels{
		Task: e.GetTask(), Origin: e.Origin, Via: b.Via, Agent: b.Agent, Session: b.Session, Thread: b.Thread, Model: b.Model,
		Tier: b.Tier, Speed: b.Speed, Region: b.Region, Billing: b.Billing, Form: b.Form,
		Estimated: b.Guessed, LowerBound: b.LowerBound, Uncounted: b.Uncounted, IsInputUnknown: b.InputUnknown, IsOutputUnknown: b.OutputUnknown,
	}
	remainingMillis := int64(e.Time.StartOfDay() + usage.DayLength - e.Time)
	requests = slices.Grow(requests, len(b.Rows))
	for i, stored := range b.Rows {
		if len(stored) != len(indexes) {
			return nil, fmt.Errorf("row %d does not match its columns", i+1)
		}
		var r row
		for c, index := range indexes {
			r[index] = stored[c]
		}
		tokens := usage.Tokens{Input: r[1], CacheRead: r[2], CacheWrite: r[3], CacheWrite1h: r[4], Output: r[5]}
		if r[0] < 0 || r[0] >= remainingMillis || !tokens.IsValid() || r[6] < 0 || r[6] > math.MaxUint32 {
			return nil, fmt.Errorf("row %d has a count out of range, or a timestamp outside the segment's day", i+1)
		}
		quoted, err := b.parseQuoted(i)
		if err != nil {
			return nil, err
		}
		requests = append(requests, usage.Request{
			Key: b.Keys[i], Time: e.Time + usage.Instant(r[0]), Tokens: tokens, WebSearches: uint32(r[6]), Labels: labels, Cost: quoted,
		})
	}
	return requests, nil
}

// findColumnIndexes validates the batch's shape, and returns each column's index in a [row].
func (b *Batch) findColumnIndexes() ([]int, error) {
	if !slices.Contains(usage.BillingModes, b.Billing) {
		return nil, newUpgradeError("billing mode", string(b.Billing))
	}
	if !slices.Contains([]usage.Form{usage.FormSingle, usage.FormEcho, usage.FormRunTotal, usage.FormSessionTotal, usage.FormPart, usage.FormTurn}, b.Form) {
		return nil, newUpgradeError("form", string(b.Form))
	}
	indexes := make([]int, 0, len(columnNames))
	for _, name := range b.Columns {
		index := slices.Index(columnNames[:], name)
		if index < 0 {
			return nil, newUpgradeError("count", name)
		}
		if slices.Contains(indexes, index) {
			return nil, fmt.Errorf("duplicate column %s", name)
		}
		indexes = append(indexes, index)
	}
	n := len(b.Rows)
	if len(b.Keys) != n || b.AgentUSD != nil && len(b.AgentUSD) != n || b.BilledUSD != nil && len(b.BilledUSD) != n || b.ResponseIDs != nil && len(b.ResponseIDs) != n {
		return nil, fmt.Errorf("a batch of %d rows has lists of different lengths", n)
	}
	return indexes, nil
}

func (b *Batch) parseQuoted(i int) (*usage.SourceCost, error) {
	if b.AgentUSD == nil && b.BilledUSD == nil && b.ResponseIDs == nil {
		return nil, nil
	}
	var amounts [2]decimal.NullDecimal
	for n, list := range [][]string{b.AgentUSD, b.BilledUSD} {
		if list == nil || list[i] == "" {
			continue
		}
		amount, err := decimal.NewFromString(list[i])
		if err != nil || !isAmountInRange(amount) || amount.IsNegative() {
			return nil, fmt.Errorf("row %d has a USD amount out of range", i+1)
		}
		amounts[n] = decimal.NewNullDecimal(amount)
	}
	var responseID string
	if b.ResponseIDs != nil {
		responseID = b.ResponseIDs[i]
	}
	if !amounts[0].Valid && !amounts[1].Valid && responseID == "" {
		return nil, nil
	}
	return &usage.SourceCost{AgentEstimate: amounts[0], Billed: amounts[1], ResponseID: responseID}, nil
}

// maxDecimalPlaces keeps one request's dollars exact, though results show six places.
const maxDecimalPlaces = 12

// isAmountInRange rejects amounts such as 1e999999999, on which arithmetic would not terminate.
func isAmountInRange(amount decimal.Decimal) bool {
	return amount.Exponent() >= -maxDecimalPlaces && int(amount.Exponent())+amount.NumDigits() <= 13
}
