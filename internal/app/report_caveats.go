package app

import (
	"fmt"
	"slices"
	"strings"

	"majordomus/internal/analytics/summary"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/policy"
	"majordomus/usage"
	"majordomus/usage/agents"
)

// listCaveats returns the reasons why the report's values are incomplete or do not add up.
func listCaveats(report *result.Report) (findings []finding.Finding) {
	addCount := func(level finding.Level, code finding.Code, requestCount int, message, fix string) {
		if requestCount > 0 {
			findings = append(findings, finding.Finding{
				Level: level, Code: code, Subject: "usage", Message: finding.FormatCount(requestCount, "request") + " " + message, Fix: fix,
			})
		}
	}
	total := report.Total.Spend
	if models := total.UnpricedModels; len(models) > 0 {
		addCount(finding.Warn, result.Unpriced, total.UnpricedCount, "with no price, excluded from the estimates: "+finding.FormatList(models, 3),
			fmt.Sprintf("add rates or an alias under prices in %s; see: %s", policy.Path, finding.FormatCommand("majordomus", "prices", models[0])))
	} else {
		addCount(finding.Info, result.Unpriced, total.UnpricedCount, "with no price, included only in the billed amount", "")
	}
	addCount(finding.Warn, result.Uncounted, total.UncountedCount, "with no token counts, excluded from the token totals", "")
	addCount(finding.Info, result.LowerBound, total.LowerBoundCount, "with incomplete counts, so the actual totals may be higher", "")
	addCount(finding.Info, result.AgentPriced, total.AgentPricedCount, "with no listed price, valued at the agent's own estimate", "")
	addCount(finding.Info, result.Contested, report.Total.ContestedCount, "claimed by more than one task, shown under each and counted once in the total", "")

	if report.Summary.HasUnattributed() {
		findings = append(findings, buildUnattributedFinding())
	}
	if slices.Equal(report.By, []summary.Key{summary.ByTask}) {
		for _, row := range report.Rows {
			if report.Summary.GetKind(row.Key) == usage.BranchTask && row.MergedCount > 0 && row.MergedCount < row.RequestCount {
				findings = append(findings, finding.Finding{
					Level: finding.Info, Code: result.BranchReused, Subject: row.Key,
					Message: fmt.Sprintf("the branch %s includes %s merged earlier, which its budgets do not count", row.Key, finding.FormatCount(row.MergedCount, "request")),
				})
			}
		}
	}
	return append(findings, listMissingUsageFindings(report.Summary)...)
}

// listMissingUsageFindings reports usage that exists but cannot be read.
func listMissingUsageFindings(sums *summary.Summary) (findings []finding.Finding) {
	var logs, tasks []string
	for _, gap := range sums.Gaps {
		logs = append(logs, gap.Unread.ID)
		tasks = append(tasks, gap.GetTask().String())
	}
	slices.Sort(logs)
	slices.Sort(tasks)
	if len(logs) > 0 {
		findings = append(findings, finding.Finding{
			Level: finding.Warn, Code: result.UnreadUsage, Subject: "usage", Fix: "upgrade majordomus, and import the log by its path",
			Message: fmt.Sprintf("part of %s could not be parsed, so usage may be missing from %s", finding.FormatCount(len(slices.Compact(logs)), "log"), finding.FormatList(slices.Compact(tasks), 3)),
		})
	}
	if len(sums.Corruptions) > 0 {
		findings = append(findings, finding.Finding{
			Level: finding.Warn, Code: result.SegmentCorrupt, Subject: "ledger", Path: sums.Corruptions[0].GetPath(), Fix: "majordomus ledger restore",
			Message: "the totals exclude " + finding.FormatCount(len(sums.Corruptions), "corrupt segment"),
		})
	}
	return findings
}

// explainEmptyReport returns a finding that explains why report has no rows. tx is nil unless the agents' logs were read.
func explainEmptyReport(report *result.Report, options ReportOptions, tx *Transaction) []finding.Finding {
	if len(report.Rows) > 0 {
		return nil
	}
	const importFix = "for logs stored elsewhere: majordomus usage import PATH"
	f := finding.Finding{Level: finding.Info, Code: result.NothingToReport, Subject: "usage"}
	switch {
	case report.Task != "" && !report.Summary.IsBounded() && tx != nil:
		f.Message = "neither the ledger nor the agents' logs contain any usage"
		f.Fix = "for every task: majordomus report --local"
	case report.Summary.IsBounded() && (tx == nil || len(tx.Ingester.Summary.LogDirs) > 0 || len(report.Sources) > 1):
		f.Message = "no usage in this period"
		f.Fix = "to list the days with usage: majordomus report --by day"
	case tx == nil:
		f.Message = report.Sources[0] + " contains no usage"
		f.Fix = "for usage that is not recorded yet: majordomus report --local"
		if !options.AllBranches {
			f.Fix += "\nfor unmerged usage: majordomus report --all-branches"
		}
	case len(tx.Ingester.Summary.LogDirs) == 0:
		var names []string
		for _, descriptor := range agents.ListWithLogs() {
			names = append(names, descriptor.DisplayName)
		}
		last := len(names) - 1
		f.Message = "no usage is recorded, and this machine has no log directory of " + strings.Join(names[:last], ", ") + " or " + names[last]
		f.Fix = importFix + "\nto try it on sample data: majordomus demo"
	default:
		var dirs []string
		for _, logDir := range tx.Ingester.Summary.LogDirs {
			dirs = append(dirs, logDir.Dir)
		}
		f.Message = "no usage is recorded, and the logs in " + finding.FormatList(dirs, 3) + " contain no request made in this repository"
		f.Fix = "if the agent used another path for this checkout: majordomus report --project-dir DIR\n" + importFix
	}
	if report.Task != "" {
		f.Message += " for " + report.Task
	}
	return []finding.Finding{f}
}
