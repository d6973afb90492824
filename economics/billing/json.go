package billing

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// defaultWorkspace is the name of the Anthropic workspace that has no ID.
const defaultWorkspace = "default"

// pageOrBucket is a response page of the Anthropic or OpenAI cost API, or one of its
// daily buckets. Pagination scripts often save only the buckets.
type pageOrBucket struct {
	Data    []pageOrBucket `json:"data"`
	HasMore bool           `json:"has_more"`

	StartingAt string       `json:"starting_at"`
	EndingAt   string       `json:"ending_at"`
	StartTime  json.Number  `json:"start_time"`
	EndTime    json.Number  `json:"end_time"`
	Results    []costResult `json:"results"`

	// A row of Anthropic's analytics API has Group and Cost in place of Results.
	Group json.RawMessage `json:"group"`
	Cost  *costResult     `json:"cost"`
}

type costResult struct {
	Amount      json.RawMessage `json:"amount"` // Anthropic: cents; OpenAI: an object with dollars and a currency
	Currency    string          `json:"currency"`
	WorkspaceID string          `json:"workspace_id"`
	ProjectID   string          `json:"project_id"`
	ProjectName string          `json:"project_name"`
}

// parseJSON parses a sequence of JSON values, each a page, a bucket or an array of them.
func (b *Bill) parseJSON(text []byte) error {
	const maxValues = 2_000_000 // limits memory: even an empty value decodes to over 100 bytes
	if bytes.Count(text, []byte(","))+bytes.Count(text, []byte("{")) > maxValues {
		return finding.Errorf("the bill has more than 2,000,000 values").WithFix("save each page as a separate file, and pass all the files")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var pages []pageOrBucket
		var err error
		if rest := bytes.TrimSpace(text[decoder.InputOffset():]); bytes.HasPrefix(rest, []byte("[")) {
			err = decoder.Decode(&pages)
		} else {
			pages = make([]pageOrBucket, 1)
			err = decoder.Decode(&pages[0])
		}
		if errors.Is(err, io.EOF) {
			return b.normalize()
		} else if err != nil {
			return convertJSONError(text, err)
		}
		for _, page := range pages {
			if err := b.parsePage(page); err != nil {
				return err
			}
		}
	}
}

func convertJSONError(text []byte, err error) error {
	if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return newUnknownFormatError()
	}
	if syntaxError, ok := errors.AsType[*json.SyntaxError](err); ok {
		text = text[:min(int(syntaxError.Offset), len(text))]
	}
	line := 1 + bytes.Count(bytes.TrimSpace(text), []byte("\n"))
	return &finding.Error{Line: line, Message: "invalid JSON: " + err.Error(), Fix: "download the complete bill again"}
}

func (b *Bill) parsePage(page pageOrBucket) error {
	if page.Data == nil {
		return b.parseBucket(page)
	}
	for _, bucket := range page.Data {
		if err := b.parseBucket(bucket); err != nil {
			return err
		}
	}
	b.hasInnerPage = b.hasInnerPage || page.HasMore
	b.hasLastPage = b.hasLastPage || !page.HasMore
	if page.HasMore && len(page.Data) > 0 && len(b.Days) > 0 {
		b.MissingPageStarts = append(b.MissingPageStarts, b.Days[len(b.Days)-1].Period.To)
	}
	return nil
}

func (b *Bill) parseBucket(bucket pageOrBucket) error {
	if bucket.Cost != nil {
		return b.parseAnalyticsRow(bucket)
	}
	source := AnthropicReport
	b.Provider = "anthropic"
	if bucket.StartTime != "" {
		source = OpenAICosts
		b.Provider = "openai"
	}
	b.Source = cmp.Or(b.Source, source)
	if bucket.Results == nil || b.Source != source {
		return newUnknownFormatError()
	}
	start, startErr := parse.Time(cmp.Or(bucket.StartTime.String(), bucket.StartingAt))
	end, endErr := parse.Time(cmp.Or(bucket.EndTime.String(), bucket.EndingAt))
	period, periodErr := newChargePeriod(start, end)
	if err := cmp.Or(startErr, endErr, periodErr); err != nil {
		return err
	}
	day := Charge{Period: period}
	for _, result := range bucket.Results {
		usd, err := result.parseUSD(source)
		if err != nil {
			located := finding.WithLocation(err, "", 0)
			located.Message = FormatPeriod(period) + ": " + located.Message
			return located
		}
		if source == AnthropicReport {
			result.WorkspaceID = cmp.Or(result.WorkspaceID, defaultWorkspace)
		}
		matchesWorkspace := b.applyFilter(b.Filter.Workspace, result.WorkspaceID)
		matchesProject := b.applyFilter(b.Filter.Project, result.ProjectID, result.ProjectName)
		if matchesWorkspace && matchesProject {
			day.USD = day.USD.Add(usd)
		}
	}
	b.Days = append(b.Days, day)
	return nil
}

func (r costResult) parseUSD(source Source) (decimal.Decimal, error) {
	amount := struct {
		Value    json.RawMessage `json:"value"`
		Currency string          `json:"currency"`
	}{r.Amount, r.Currency}
	var exponent int32 = -2 // cents
	if source == OpenAICosts {
		exponent = 0
		amount.Value = nil
		_ = json.Unmarshal(r.Amount, &amount) // on failure Value stays nil, which is reported below
	}
	if amount.Value == nil {
		return decimal.Zero, finding.Errorf("a result has no amount").WithFix("download the cost report, not the usage report")
	}
	if err := checkCurrency(amount.Currency); err != nil {
		return decimal.Zero, err
	}
	value, err := parse.SignedAmount(strings.Trim(string(amount.Value), `"`))
	return value.Shift(exponent), err
}
