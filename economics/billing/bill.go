// Package billing parses providers' bills and compares them with the estimates.
// Bills do not identify tasks, so they verify daily totals but attribute no usage.
package billing

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/coverage"
)

// MaxBytes is the maximum size of a bill, before and after decompression.
const MaxBytes = parse.MaxTableBytes

// maxGroupNames limits the workspace or project names collected for an error message.
const maxGroupNames = 10

// Source is the format of a bill.
type Source string

// The supported formats.
const (
	AnthropicReport    Source = "anthropic-cost-report"
	AnthropicAnalytics Source = "anthropic-analytics-cost"
	AnthropicConsole   Source = "anthropic-console"
	OpenAICosts        Source = "openai-costs"
	FOCUS              Source = "focus"
)

// Filter selects the charges of one workspace or project, by ID or name. The zero value selects all.
type Filter struct {
	Workspace string `json:"workspace,omitempty"`
	Project   string `json:"project,omitempty"`
}

// getCriterion returns the name and value of the field that is set. value is empty if neither is.
func (f Filter) getCriterion() (field, value string) {
	if f.Workspace != "" {
		return "workspace", f.Workspace
	}
	return "project", f.Project
}

// Bill contains a provider's charges per day.
type Bill struct {
	Source   Source
	Provider string // lower case; empty unless the bill names exactly one
	Filter   Filter
	Period   coverage.Period // from the first day to the last, including gaps
	Days     []Charge        // sorted and non-overlapping
	// MultiDayCharges are not included in Days. An example is a monthly tax.
	MultiDayCharges []Charge
	// MissingPageStarts contains the end of each page whose next page was not provided.
	MissingPageStarts []usage.Instant

	fileName       string
	groupNames     []string // the workspaces or projects that Filter was tested against
	hasFilterMatch bool
	// otherServiceCount is the number of FOCUS rows that are excluded because they are not for an AI service.
	otherServiceCount int

	analyticsRows []analyticsRow
	// hasInnerPage and hasLastPage are set by a JSON page whose has_more is true and false.
	hasInnerPage, hasLastPage bool
}

// ParseBill detects the format of the file that open returns, and parses it. Always pass the result to [MergePages],
// which checks across all pages that filter matched.
func ParseBill(fileName string, open parse.Opener, filter Filter) (Bill, error) {
	bill := Bill{Filter: filter, fileName: fileName}
	if err := bill.parseFile(func() (io.ReadCloser, error) { return openDecompressed(open) }); err != nil {
		return Bill{}, finding.WithLocation(err, fileName, 0)
	}
	return bill, nil
}

func (b *Bill) parseFile(open parse.Opener) error {
	const headBytes = 256 << 10
	file, err := open()
	if err != nil {
		return err
	}
	defer file.Close()
	text := bufio.NewReaderSize(parse.NewTextReader(file), headBytes)
	head, err := text.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err := parse.CheckTableFormat(head); err != nil {
		return err
	}
	if b.Filter.Workspace != "" && b.Filter.Project != "" {
		return finding.Errorf("a bill cannot be filtered by both workspace and project").WithFix("pass either --workspace or --project")
	}
	if bytes.IndexAny(bytes.TrimSpace(head), "{[") != 0 {
		return b.parseCSV(head, text, open)
	}
	document, err := io.ReadAll(text)
	if err != nil {
		return err
	}
	return b.parseJSON(document)
}

// openDecompressed returns at most MaxBytes of the file, which it expands if it is gzip, as cloud exports are.
func openDecompressed(open parse.Opener) (io.ReadCloser, error) {
	file, err := open()
	if err != nil {
		return nil, err
	}
	errTooLarge := finding.Errorf("the bill is larger than 256 MiB").WithFix("export a shorter period")
	raw := bufio.NewReader(&parse.LimitedReader{Reader: file, Remaining: MaxBytes, Err: errTooLarge})
	var content io.Reader = raw
	if magic, _ := raw.Peek(2); string(magic) == "\x1f\x8b" { // An I/O error recurs on the next read.
		content = &parse.LimitedReader{Reader: &gzipReader{compressed: raw}, Remaining: MaxBytes, Err: errTooLarge}
	}
	return struct {
		io.Reader
		io.Closer
	}{content, file}, nil
}

// gzipReader is a [gzip.Reader] whose errors have a fix.
type gzipReader struct {
	compressed io.Reader
	reader     *gzip.Reader
}

func (r *gzipReader) Read(buffer []byte) (size int, err error) {
	if r.reader == nil {
		r.reader, err = gzip.NewReader(r.compressed)
	}
	if err == nil {
		size, err = r.reader.Read(buffer)
	}
	if _, hasFix := errors.AsType[*finding.Error](err); err != nil && !errors.Is(err, io.EOF) && !hasFix {
		err = finding.Errorf("corrupt gzip file: %w", err).WithFix("download the complete bill again")
	}
	return size, err
}

// MergePages merges pages into one bill. A day that occurs twice counts once, and is an error if the amounts differ.
func MergePages(pages []Bill) (Bill, error) {
	// The format of a page without days is unknown.
	pages = slices.DeleteFunc(slices.Clone(pages), func(page Bill) bool { return len(page.Days)+len(page.analyticsRows) == 0 })
	if len(pages) == 0 {
		return Bill{}, finding.Errorf("the bill has no daily charges").WithFix("export it again for a period with usage")
	}
	merged := Bill{Source: pages[0].Source, Provider: pages[0].Provider, Filter: pages[0].Filter}
	for _, page := range pages {
		if err := merged.addPage(page); err != nil {
			return Bill{}, finding.WithLocation(err, page.fileName, 0)
		}
	}
	err := merged.checkFilter()
	if err == nil && merged.Source == AnthropicAnalytics {
		err = merged.sumAnalyticsRows()
	}
	if err != nil {
		return Bill{}, finding.WithLocation(err, pages[0].fileName, 0)
	}
	return merged, nil
}

func (b *Bill) addPage(page Bill) error {
	if page.Source != b.Source {
		return finding.Errorf("bill type %s differs from the previous file's type %s", page.Source, b.Source).
			WithFix("reconcile each bill type separately")
	}
	if page.Provider != b.Provider {
		b.Provider = ""
	}
	b.Days = append(b.Days, page.Days...)
	b.MultiDayCharges = append(b.MultiDayCharges, page.MultiDayCharges...)
	b.MissingPageStarts = append(b.MissingPageStarts, page.MissingPageStarts...)
	b.groupNames = append(b.groupNames, page.groupNames...)
	b.hasFilterMatch = b.hasFilterMatch || page.hasFilterMatch
	b.otherServiceCount += page.otherServiceCount
	b.analyticsRows = append(b.analyticsRows, page.analyticsRows...)
	b.hasInnerPage = b.hasInnerPage || page.hasInnerPage
	b.hasLastPage = b.hasLastPage || page.hasLastPage
	return b.normalize()
}

// FormatAccountKey returns a key that distinguishes b from other bills: its source and its filter.
func (b Bill) FormatAccountKey() string {
	if field, value := b.Filter.getCriterion(); value != "" {
		return string(b.Source) + " " + field + "=" + strings.ToLower(strings.TrimSpace(value))
	}
	return string(b.Source)
}

// CanIncludeRequest reports whether a request can appear on b. seller is "" if unknown. Cloud providers
// resell many vendors' models, so only a model vendor's own bill excludes other sellers.
func (b Bill) CanIncludeRequest(seller string, mode usage.Billing) bool {
	isVendorBill := b.Provider == "anthropic" || b.Provider == "openai"
	return mode != usage.Subscription && mode != usage.Local && (!isVendorBill || seller == "" || seller == b.Provider)
}

// applyFilter reports whether filterValue is empty or equals one of names, the IDs and
// names of a charge's workspace or project. It records both for [Bill.checkFilter].
func (b *Bill) applyFilter(filterValue string, names ...string) (isMatch bool) {
	if filterValue == "" {
		return true
	}
	for _, name := range names {
		if name != "" && len(b.groupNames) < maxGroupNames && !slices.Contains(b.groupNames, name) {
			b.groupNames = append(b.groupNames, name)
		}
		isMatch = isMatch || strings.EqualFold(name, strings.TrimSpace(filterValue))
	}
	b.hasFilterMatch = b.hasFilterMatch || isMatch
	return isMatch
}

// checkFilter returns an error if b.Filter is set and matched no charge.
func (b *Bill) checkFilter() error {
	field, value := b.Filter.getCriterion()
	names := slices.Compact(slices.Sorted(slices.Values(b.groupNames)))
	switch {
	case value == "":
		return nil
	// A report in which no charge has a workspace ID may not be grouped at all.
	case len(names) == 0, (b.Source == AnthropicReport || b.Source == AnthropicAnalytics) && slices.Equal(names, []string{defaultWorkspace}):
		return finding.Errorf("the bill is not grouped by %s", field).WithFix("export it grouped by " + field + ", or remove the filter")
	case !b.hasFilterMatch:
		return finding.Errorf("the bill has no %s %.80q", field, value).
			WithFix("choose a value from the bill, such as " + finding.Sanitize(strings.Join(names[:min(len(names), maxGroupNames)], ", ")))
	}
	return nil
}

func checkCurrency(code string) error {
	code = cmp.Or(strings.TrimSpace(code), "USD")
	if !strings.EqualFold(code, "USD") {
		return finding.Errorf("the bill's currency is %.20q, but estimates are in USD", code).WithFix("export it in USD")
	}
	return nil
}

func newUnknownFormatError() error {
	return finding.Errorf("unrecognized bill format").
		WithFix("pass an Anthropic cost report, analytics cost response or Console cost CSV, OpenAI costs, or a FOCUS CSV")
}
