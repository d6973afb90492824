package app

import (
	"cmp"
	"io"
	"os"
	"sort"

	"majordomus/economics"
	"majordomus/economics/billing"
	"majordomus/economics/index"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/ingest"
	"majordomus/internal/parse"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/coverage"
)

// ReconcileOptions selects the pages of one bill and the part to compare.
type ReconcileOptions struct {
	// Paths are files, and "-" is standard input.
	Paths  []string
	Filter billing.Filter
	// Period is the period to compare. A zero From or To defaults to the bill's.
	Period coverage.Period
	// DryRun records nothing.
	DryRun bool
}

// ReconcileBill compares a bill with recorded and pending usage, and records the billed amounts.
func ReconcileBill(repo *Repo, options ReconcileOptions) (reconciled result.Reconcile, err error) {
	bill, err := readBill(repo, options.Paths, options.Filter)
	if err != nil {
		return reconciled, err
	}
	requested := coverage.Period{From: cmp.Or(options.Period.From, bill.Period.From), To: cmp.Or(options.Period.To, bill.Period.To)}
	if requested.IsEmpty() {
		return reconciled, finding.Errorf("the bill covers %s, which is outside the requested period", billing.FormatPeriod(bill.Period)).WithFix("omit --since and --until")
	}
	err = repo.withWriteTransaction(func(tx *Transaction) error {
		inputs, err := loadSyncedInputs(tx)
		if err != nil {
			return err
		}
		estimateCost, recordedBills, err := estimateBillPeriods(inputs, bill)
		if err != nil {
			return err
		}
		reconciled = result.Reconcile{Reconciliation: billing.Reconcile(bill, requested, estimateCost)}
		reconciled.Findings = finding.Sort(append(reconciled.Findings, tx.Ingester.Summary.ListUnparsedFindings()...))
		if options.DryRun {
			return nil
		}
		events := buildBillEvents(bill, reconciled.Days, recordedBills, tx.Now)
		flushed, err := tx.Flusher.Flush(ingest.FlushOptions{Match: func(ledger.File) bool { return false }, Events: events})
		reconciled.RecordedDayCount = len(events)
		reconciled.WrittenPaths = flushed.WrittenPaths
		return err
	})
	return reconciled, err
}

func readBill(repo *Repo, paths []string, filter billing.Filter) (billing.Bill, error) {
	pages := make([]billing.Bill, len(paths))
	for i, path := range paths {
		open, err := newBillOpener(repo, path)
		if err != nil {
			return billing.Bill{}, finding.Errorf("cannot read the bill: %w", err).WithFix("pass the paths of the downloaded files")
		}
		pages[i], err = billing.ParseBill(path, open, filter)
		if err != nil {
			return billing.Bill{}, err
		}
	}
	return billing.MergePages(pages)
}

// newBillOpener returns an opener of the file at path. A pipe can be read only once, so it is read into memory.
func newBillOpener(repo *Repo, path string) (parse.Opener, error) {
	page := repo.Env.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return func() (io.ReadCloser, error) { return os.Open(path) }, nil
		}
		page = file
	}
	data, err := io.ReadAll(io.LimitReader(page, billing.MaxBytes+1))
	return parse.NewBytesOpener(data), err
}

// estimateBillPeriods returns a function that prices the requests that could be on a period of bill, and the recorded bill events.
func estimateBillPeriods(inputs evaluate.Inputs, bill billing.Bill) (estimateCost func(coverage.Period) billing.Estimate, recordedBills []ledger.Event, err error) {
	evaluator := evaluate.NewEvaluator(inputs)
	tallies := map[coverage.Period]*economics.Tally{}
	for _, day := range bill.Days {
		tallies[day.Period] = economics.NewTally(inputs.Prices)
	}
	excludedCounts := map[coverage.Period]int{}
	sellerByModel := map[string]string{}
	addCell := func(cell economics.Cell, _ []usage.Task) {
		period := bill.Days[sort.Search(len(bill.Days), func(i int) bool { return bill.Days[i].Period.To > cell.Time })].Period
		if _, isCached := sellerByModel[cell.Labels.Model]; !isCached {
			sellerByModel[cell.Labels.Model] = inputs.Prices.FindSeller(cell.Labels.Model)
		}
		switch {
		case cell.Time < period.From: // in a gap between two periods
		case bill.CanIncludeRequest(sellerByModel[cell.Labels.Model], cell.Labels.Billing):
			tallies[period].AddCell(cell)
		default:
			excludedCounts[period] += cell.RequestCount()
		}
	}
	// A cell spans a quarter of an hour, and is split only at the ends of a query. So a query ends at every unaligned boundary.
	first := 0
	for i, day := range bill.Days {
		if i+1 < len(bill.Days) && day.Period.To%index.CellDuration == 0 && bill.Days[i+1].Period.From%index.CellDuration == 0 {
			continue
		}
		query := index.Query{Since: bill.Days[first].Period.From, Until: day.Period.To}
		first = i + 1
		records := evaluator.Reader.Fold(nil, query, addCell)
		recordedBills = append(recordedBills, records.ListEvents("", ledger.KindBill)...)
		for _, corruption := range records.Corruptions {
			if (ledger.Filter{From: query.Since, To: query.Until}).Match(corruption.Name) {
				return nil, nil, newCorruptionError(corruption)
			}
		}
	}
	return func(period coverage.Period) billing.Estimate {
		spend := tallies[period].Spend()
		dollars, _ := spend.Estimated.Amount()
		return billing.Estimate{USD: dollars, RequestCount: spend.RequestCount, UnpricedCount: spend.UnpricedCount, ExcludedCount: excludedCounts[period]}
	}, recordedBills, evaluator.Err()
}

// buildBillEvents returns an event for each day whose amount is not the one in recordedBills.
func buildBillEvents(bill billing.Bill, days []billing.Comparison, recordedBills []ledger.Event, now usage.Instant) (events []ledger.Event) {
	const decimalPlaces = 12 // the precision of the ledger's amounts
	latest := map[coverage.Period]*ledger.Bill{}
	for _, event := range recordedBills {
		period := coverage.Period{From: event.Time, To: event.Bill.Until}
		if event.Bill.Account == bill.FormatAccountKey() && (latest[period] == nil || event.Bill.Recorded > latest[period].Recorded) {
			latest[period] = event.Bill
		}
	}
	for _, day := range days {
		event := ledger.NewEvent(ledger.KindBill, usage.Task{}, day.Period.From)
		event.Bill = &ledger.Bill{Account: bill.FormatAccountKey(), Until: day.Period.To, USD: day.BilledUSD.Round(decimalPlaces), Recorded: now}
		previous := latest[day.Period]
		if previous == nil && event.Bill.USD.IsZero() || previous != nil && previous.USD.Equal(event.Bill.USD) {
			continue
		} else if previous != nil {
			event.Bill.Recorded = max(now, previous.Recorded+1)
		}
		events = append(events, event)
	}
	return events
}
