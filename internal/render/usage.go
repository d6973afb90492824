package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/economics/billing"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
)

// PrintImport prints each task's new usage, and a summary of the recorded, skipped and pending requests.
func (p *Printer) PrintImport(imported result.Import) {
	table := Table{
		Header:       []string{"task", "requests", "reported tokens", "estimated tokens", "estimated cost", "assumed", "billed"},
		RightAligned: []int{1, 2, 3, 4, 5, 6},
	}
	requestCount := 0
	for _, task := range imported.Recorded {
		requestCount += task.RequestCount
		table.AddRow(Strong(task.Task), Plain(FormatCount(task.RequestCount)), Plain(formatTokens(task.Tokens)),
			Plain(formatTokens(task.EstimatedTokens)), Plain(FormatCost(task.Totals)), Plain(formatDollars(task.AssumedUSD)),
			Plain(formatDollars(task.BilledUSD)))
	}
	p.PrintTable(table)
	if slices.ContainsFunc(imported.Recorded, func(task result.TaskUsage) bool { return hasListPrices(task.Totals) }) {
		p.PrintLine(Faint("list prices are from " + imported.PriceList))
	}
	p.EnsureBlankLine()
	summary := includeIf(requestCount > 0, "recorded "+finding.FormatCount(requestCount, "request"))
	p.Printf("%s", joinNonEmpty("; ", cmp.Or(summary, "nothing new to record"),
		includeIf(imported.AmendedCount > 0, "updated "+FormatCount(imported.AmendedCount)+" already recorded"),
		includeIf(imported.RestoredCount > 0, "restored "+finding.FormatCount(imported.RestoredCount, "segment")),
		includeIf(imported.DuplicateCount > 0, "skipped "+FormatCount(imported.DuplicateCount)+" already counted"),
		includeIf(imported.ForeignCount > 0, "skipped "+FormatCount(imported.ForeignCount)+" from other directories"),
		includeIf(len(imported.PendingTasks) > 0, "still pending: "+finding.FormatList(imported.PendingTasks, 5)),
		includeIf(imported.UnlocatedCount > 0, finding.FormatCount(imported.UnlocatedCount, "telemetry event")+" not yet attributed to this repository"),
	))
	p.printCarried(imported.Carried)
	switch {
	case imported.ForeignDirectory != "":
		p.PrintFix("", "if those were made in this checkout under another path, add: "+finding.FormatCommand("--project-dir", imported.ForeignDirectory))
	case len(imported.OrphanedTasks) > 0:
		p.PrintFix("", result.FormatOrphanedUsageFix(imported.OrphanedTasks, imported.PendingTasks))
	case imported.UnlocatedCount > 0:
		p.PrintFix("", "telemetry stays pending until its session's logs are read or its task is specified: majordomus usage import --task ID")
	case imported.NoLogDirectories && requestCount == 0:
		p.PrintFix("", "no agent log directory was found; pass the logs explicitly: majordomus usage import PATH")
	case imported.ForeignCount > 0 && requestCount+imported.DuplicateCount == 0:
		p.PrintFix("", "if this checkout had another path when the agent ran: majordomus usage import --project-dir DIR")
	}
	p.printStagingHint(imported.WrittenPaths)
	if len(imported.OtherTasks) > 0 {
		p.Printf("commit the usage of %s as a separate change: a change is evaluated for every task whose usage it adds",
			finding.FormatList(imported.OtherTasks, 5))
	}
}

// PrintAssign prints the usage that was assigned to a task, and the exemptions that remove it from other tasks.
func (p *Printer) PrintAssign(assignment result.Assign) {
	totals := finding.FormatCount(assignment.RequestCount, "request") +
		includeIf(assignment.Tokens != nil, ", "+formatTokens(assignment.Tokens)+" reported tokens")
	p.PrintLine(Strong(assignment.Task), Plain("  is assigned session "+assignment.Session+": "+totals))
	p.PrintExempt(assignment.Exempt)
	if len(assignment.Findings) > 0 {
		p.EnsureBlankLine()
	}
	p.printStagingHint(assignment.WrittenPaths)
}

// PrintExport prints the summary of an export. outputPath is "" for standard output.
func (p *Printer) PrintExport(export result.Export, task string, allTasks bool, outputPath string) {
	p.PrintFindings(export.Findings)
	switch {
	case export.RequestCount > 0:
		p.Printf("exported %s of %s", finding.FormatCount(export.RequestCount, "request"), finding.FormatList(export.Tasks, 5))
		p.PrintFix("", "to record them in another checkout: "+finding.FormatCommand("majordomus", "usage", "import", cmp.Or(outputPath, "FILE")))
	case allTasks:
		p.Printf("there is no usage to export")
	default:
		p.PrintFix("", cmp.Or(task, "this branch")+" has no usage to export; for all tasks: majordomus usage export --all")
	}
}

// PrintReconcile prints each day's billed amount beside its estimate. The two are never added.
func (p *Printer) PrintReconcile(bill result.Reconcile) {
	p.PrintLine(Strong(string(bill.Source)),
		Plain("  "+billing.FormatPeriod(bill.RequestedPeriod)+" ("+bill.Zone+")  "+bill.Filter.Workspace+bill.Filter.Project))
	table := Table{Indent: 2, Header: []string{"day", "billed", "estimated", "difference", "requests"}, RightAligned: []int{1, 2, 3, 4}}
	for _, day := range bill.Days {
		table.AddRow(buildComparisonRow(Plain(billing.FormatPeriod(day.Period)), day)...)
	}
	if len(bill.Days) > 1 {
		table.AddRow(buildComparisonRow(Strong("total"), *bill.Total)...)
	}
	p.PrintTable(table)
	p.printFindingsParagraph(bill.Findings)
	recorded := includeIf(bill.RecordedDayCount > 0, "recorded "+finding.FormatCount(bill.RecordedDayCount, "billed amount"))
	p.Printf("compared %s; %s", finding.FormatCount(len(bill.Days), "day"), cmp.Or(recorded, "nothing recorded"))
	p.printStagingHint(bill.WrittenPaths)
}

func buildComparisonRow(label Span, comparison billing.Comparison) []Span {
	estimated := formatSignedDollars(comparison.EstimatedUSD, "")
	difference := formatSignedDollars(comparison.DifferenceUSD, "+")
	switch {
	case comparison.RequestCount == 0:
		estimated = "no usage"
	case comparison.UnpricedCount == comparison.RequestCount:
		estimated = "unpriced"
		difference = "unknown"
	case comparison.UnpricedCount > 0:
		estimated = "at least " + estimated
		difference = "at most " + difference
	}
	return []Span{label, Plain(formatSignedDollars(comparison.BilledUSD, "")), Plain(estimated), Plain(difference),
		Plain(FormatCount(comparison.RequestCount))}
}

// formatSignedDollars formats amount after "-" if it is negative, or after positivePrefix if it is positive.
func formatSignedDollars(amount decimal.Decimal, positivePrefix string) string {
	return includeIf(amount.IsNegative(), "-") + includeIf(amount.IsPositive(), positivePrefix) + policy.Dollars.Format(amount.Abs())
}

// PrintListening prints the receiver's url, and the settings that point each agent at it.
func (p *Printer) PrintListening(url, agentSettings string) {
	p.PrintLine(Plain("listening on "), Command(url), Plain("; stop with Ctrl-C"))
	p.EnsureBlankLine()
	p.PrintCodeBlock("", agentSettings)
}

// PrintServe prints the receiver's totals after it has stopped.
func (p *Printer) PrintServe(served result.Serve) {
	p.PrintFix("", "stopped; received "+finding.FormatCount(served.RequestCount, "request")+
		includeIf(served.ForeignCount > 0, "; skipped "+FormatCount(served.ForeignCount)+" from other directories")+
		includeIf(served.UnparsedCount > 0, "; "+finding.FormatCount(served.UnparsedCount, "event")+" could not be parsed")+
		includeIf(served.RequestCount > 0, "; to record them: majordomus usage import"))
}

// PrintLedgerVerification prints the restored segments and the state of the ledger.
func (p *Printer) PrintLedgerVerification(verification result.LedgerVerification) {
	for _, path := range verification.RestoredPaths {
		p.Printf("restored %s", path)
	}
	p.printFindingsParagraph(verification.Findings)
	p.PrintLine(formatOutcome(verification.Evaluation), Faint(" ("+finding.FormatCount(verification.ValidSegmentCount, "valid segment")+")"))
	p.printStagingHint(verification.RestoredPaths)
}

// PrintCompaction prints what was packed, and the next step.
func (p *Printer) PrintCompaction(compaction result.Compaction) {
	p.printFindingsParagraph(compaction.Findings)
	before := compaction.Before.Time().Format(time.DateOnly)
	if compaction.SegmentCount == 0 {
		p.Printf("nothing to compact: no merged segment is from before %s", before)
	} else {
		p.Printf("replaced %s from before %s by %s", finding.FormatCount(compaction.SegmentCount, "segment"), before,
			finding.FormatCount(len(compaction.PackPaths), "new pack"))
	}
	if compaction.UnmergedCount > 0 {
		p.Printf("kept %s that the default branch lacks", finding.FormatCount(compaction.UnmergedCount, "segment"))
	}
	if compaction.IsPolicyUpgraded {
		p.Printf("set the policy's version to 2: upgrade majordomus in CI and in every clone before this merges")
	}
	if compaction.SegmentCount > 0 {
		p.PrintLine(Plain("the changes are staged; to record them: "), Command(`git commit -m "Compact the ledger"`))
	}
}

// PrintLedgerLog prints a row for each entry of log.
func (p *Printer) PrintLedgerLog(log result.LedgerLog) {
	if len(log.Entries) == 0 {
		p.PrintFix("", "no events; to record what agents have spent: majordomus usage import")
	}
	table := Table{Header: []string{"time (UTC)", "task", "event", "details"}}
	for _, entry := range log.Entries {
		table.AddRow(Faint(entry.Time.Time().Format(time.DateTime)), Strong(entry.GetTask().String()), Plain(string(entry.Kind)),
			Plain(describeEntry(entry)))
	}
	p.PrintTable(table)
}

func describeEntry(entry result.LedgerEntry) string {
	switch {
	case entry.Batch != nil:
		return describeBatch(entry.Batch)
	case entry.Observed != nil:
		return entry.Observed.Source + includeIf(entry.Observed.From != 0, ", since "+formatDate(entry.Observed.From))
	case entry.Unread != nil:
		return fmt.Sprintf("%s of a log of %s", finding.FormatCount(entry.Unread.LineCount, "line"), entry.Unread.Agent)
	case entry.Bill != nil:
		return policy.Dollars.Format(entry.Bill.USD) + " billed by " + entry.Bill.Account
	case entry.Start != nil:
		return "on " + cmp.Or(entry.Start.Branch, "a detached HEAD")
	case entry.Finish != nil:
		return string(entry.Finish.Outcome)
	case entry.Action != nil:
		return describeAction(entry.Event)
	}
	return ""
}

func describeBatch(batch *result.BatchSummary) string {
	tokens := "no token counts"
	if batch.Tokens != nil {
		tokens = formatTokens(batch.Tokens) + " reported tokens"
	} else if batch.EstimatedTokens != nil {
		tokens = formatTokens(batch.EstimatedTokens) + " estimated tokens"
	}
	text := fmt.Sprintf("%s to %s, %s", finding.FormatCount(batch.RequestCount, "request"), cmp.Or(batch.Model, "an unknown model"), tokens)
	return text + includeIf(batch.Session != "", ", session "+batch.Session) + includeIf(batch.Via != "", " ("+string(batch.Via)+")")
}

func describeAction(event ledger.Event) string {
	action := event.Action
	text := action.Class + ", request " + result.FormatRequestID(action.Request)
	switch event.Kind {
	case ledger.ActionDenied, ledger.ApprovalRequested:
		text += ": " + action.Reason + " (" + action.Rule + ")"
	case ledger.ExecutionStarted, ledger.ApprovalGranted:
		text += ", " + policy.Dollars.Format(action.Cost) + " committed"
	case ledger.ExecutionFailed:
		text += fmt.Sprintf(", exit code %d", action.Exit)
	}
	return text + includeIf(action.Actor != "", ", by "+action.Actor)
}
