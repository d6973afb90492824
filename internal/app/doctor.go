package app

import (
	"fmt"
	"slices"
	"time"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/ledger"
)

// UnrecordedUsage reports usage that is pending in this clone and is in no segment.
const UnrecordedUsage finding.Code = "unrecorded_usage"

// DiagnoseUsage returns the findings of `doctor` that need the store: unpriced, unparsed and unrecorded usage.
func DiagnoseUsage(repo *Repo) ([]finding.Finding, error) {
	return runSyncedTransaction(repo, state.Read, func(tx *Transaction) (findings []finding.Finding, err error) {
		inputs, err := tx.Workspace.LoadInputs()
		if err != nil {
			return nil, err
		}
		recent, err := readSource(inputs.Ledger, ledger.Filter{From: tx.Now.Add(-30 * 24 * time.Hour)})
		if err != nil {
			return nil, err
		}
		for _, model := range economics.Sum(inputs.Prices, recent.Requests.All()).UnpricedModels {
			findings = append(findings, buildUnpricedFinding(tx, model))
		}
		gaps, err := listGapFindings(tx, inputs.Unmerged)
		if err != nil {
			return nil, err
		}
		uncompacted, err := listCompactionFindings(tx.Checkout.Base, tx.Now)
		if err != nil {
			return nil, err
		}
		unrecorded, err := listUnrecordedFindings(tx)
		return append(slices.Concat(findings, gaps, uncompacted, unrecorded), buildUnattributedFinding()), err
	})
}

func readSource(source ledger.Source, filter ledger.Filter) (*ledger.RecordSet, error) {
	segments, err := source.List(filter)
	if err != nil {
		return nil, err
	}
	return ledger.Read(segments, nil)
}

// listGapFindings reports the logs that tx could not parse or, if there are none, the open gaps in unmerged.
func listGapFindings(tx *Transaction, unmerged ledger.Source) ([]finding.Finding, error) {
	findings := tx.Ingester.Summary.ListUnparsedFindings()
	if len(findings) > 0 {
		for i := range findings {
			findings[i].Fix = findings[0].Fix
		}
		return findings, nil
	}
	records, err := readSource(unmerged, ledger.Filter{})
	if err != nil {
		return nil, err
	}
	for _, gap := range ledger.ListOpenGaps(records.Events) {
		findings = append(findings, finding.Finding{
			Level: finding.Warn, Code: result.UnreadUsage, Subject: gap.Unread.Agent,
			Message: fmt.Sprintf("a log of %s may contain usage of %s but could not be parsed", gap.Unread.Agent, gap.GetTask()),
			Fix:     "upgrade majordomus, then import the agent's log directory by its path: majordomus usage import PATH",
		})
	}
	return findings, nil
}

// listUnrecordedFindings reports the usage that exists only in the store.
func listUnrecordedFindings(tx *Transaction) ([]finding.Finding, error) {
	pending, err := readSource(tx.Store.Pending, ledger.Filter{})
	if err != nil {
		return nil, err
	}
	requestCount := economics.Sum(tx.Checkout.BaseInputs.Prices, pending.Requests.All()).RequestCount
	orphanedTasks, err := tx.Recovery.ListUncarriedTasks()
	if err != nil || requestCount+len(orphanedTasks) == 0 {
		return nil, err
	}
	unrecorded := finding.Finding{
		Level: finding.Info, Code: UnrecordedUsage, Subject: "usage",
		Message: fmt.Sprintf("later commits will record the pending usage: %s of %s", finding.FormatCount(requestCount, "request"), finding.FormatList(tx.Workspace.ListPendingTasks(), 5)),
	}
	if len(orphanedTasks) > 0 {
		unrecorded.Level = finding.Warn
		unrecorded.Message = "the local store has usage that is not in the ledger, and this branch may not carry it"
		unrecorded.Fix = result.FormatOrphanedUsageFix(orphanedTasks, tx.Workspace.ListPendingTasks())
	}
	return []finding.Finding{unrecorded}, nil
}
