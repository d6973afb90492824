// Package gateway parses the team-wide exports of model gateways: LiteLLM, OpenRouter and Amazon Bedrock.
//
// A row's key is NewKey("gateway", its ID), so two gateways that log one ID count once. Of a row, only
// the ID, time, model, counts, amount and the tags task, branch and repo are read. One invalid row rejects the file.
package gateway

import (
	"cmp"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// ListSources returns the parsers of all gateways.
func ListSources() []*usage.Source { return []*usage.Source{&LiteLLM, &OpenRouter, &Bedrock} }

// row is one request in a gateway's export.
type row struct {
	id string
	// responseID is the ID that the agent received, if that differs from id.
	responseID string
	time       usage.Instant
	tokens     usage.Tokens
	billed     decimal.NullDecimal
	labels     usage.Labels
	tags       tags
}

// tags are the values that the client sent with a request.
type tags struct{ task, branch, repository string }

// setTag stores value if name is task, branch or repo, in any letter case.
func (t *tags) setTag(name, value string) {
	value = strings.TrimSpace(value)
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "task":
		t.task = cmp.Or(t.task, value)
	case "branch":
		t.branch = cmp.Or(t.branch, strings.TrimPrefix(value, "refs/heads/"))
	case "repo":
		t.repository = cmp.Or(t.repository, value)
	}
}

// parseList sets the tags in text, which has NAME:VALUE items separated by commas or spaces, or in a JSON array.
func (t *tags) parseList(text string) {
	for tag := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(`,"'[] `, r) }) {
		if name, value, found := strings.Cut(tag, ":"); found {
			t.setTag(name, value)
		}
	}
}

// toTask returns the task that the tags name, or the zero task. A name that may be an e-mail address is ignored.
func (t *tags) toTask() usage.Task {
	for _, task := range [...]usage.Task{{Name: t.task}, {Name: t.branch, Kind: usage.BranchTask}} {
		if task.Name != "" && usage.ValidateTaskName(task.Name) == nil && !strings.Contains(task.Name, "@") {
			return usage.Task{Name: strings.Clone(task.Name), Kind: task.Kind}
		}
	}
	return usage.Task{}
}

// collector accumulates the rows of one export.
type collector struct {
	extract.Collector
	teamRows map[string]*usage.TeamRow
}

func newCollector(log usage.Log, name string) *collector {
	return &collector{Log: log, Agent: name, teamRows: map[string]*usage.TeamRow{}}
}

func (c *collector) addRow(r row) error {
	if r.id == "" {
		return extract.ErrMissingID
	}
	if amount := r.billed.Decimal; amount.IsNegative() || amount.Exponent() < -400 || int(amount.Exponent())+amount.NumDigits() > 12 {
		return extract.Error("an amount that is negative or out of range")
	}
	if r.billed.Valid {
		r.billed.Decimal = r.billed.Decimal.Round(12) // The ledger's precision.
	}
	if c.teamRows[r.tags.repository] == nil {
		repository := strings.Clone(r.tags.repository)
		c.teamRows[repository] = &usage.TeamRow{Repository: repository}
	}
	r.labels.Agent = c.Agent
	r.labels.Task = r.tags.toTask()
	return c.AddRecord(usage.Record{
		Key: usage.NewKey("gateway", r.id), Time: r.time, Tokens: r.tokens, TeamRow: c.teamRows[r.tags.repository],
		Cost: &usage.SourceCost{Billed: r.billed, ResponseID: extract.RedactResponseID(cmp.Or(r.responseID, r.id))},
	}, r.labels)
}

// buildResult returns the records, or err with the file's path.
func (c *collector) buildResult(err error) (usage.ParseResult, error) {
	if err == nil {
		return c.ParseResult, nil
	}
	return usage.ParseResult{}, extract.LocateExportError(err, c.Log.Path)
}
