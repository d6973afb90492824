package app

import (
	"cmp"
	"fmt"
	"slices"

	"majordomus/economics"
	"majordomus/internal/evaluate"
	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/ingest"
	"majordomus/internal/load"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/usage"
)

// LogOptions selects the events to list.
type LogOptions struct {
	// Rev is empty for the work tree, and Task for every task.
	Rev, Task string
	// Since and Until are zero if unbounded. Until is exclusive.
	Since, Until usage.Instant
}

// ListLedgerEntries returns the stored lines, oldest first. A request that was recorded twice is listed twice.
func ListLedgerEntries(repo *Repo, options LogOptions) ([]result.LedgerEntry, error) {
	inputs, err := repo.LoadInputs(options.Rev)
	if err != nil {
		return nil, err
	}
	filter := ledger.Filter{From: options.Since, To: options.Until}
	task, err := resolveTaskFilter(repo, inputs, options.Task)
	if err != nil {
		return nil, err
	}
	if task != nil {
		filter.Slugs = ledger.NewTaskFilter(task.Name).Slugs
	}
	segments, err := inputs.Ledger.List(filter)
	if err != nil {
		return nil, err
	}
	var entries []result.LedgerEntry
	err = ledger.VisitSegments(segments, func(name ledger.Name, content ledger.Content, corruption *ledger.Corruption) error {
		if corruption != nil {
			return newCorruptionError(corruption)
		}
		for _, e := range content.Events {
			entries = append(entries, result.LedgerEntry{Event: e, Path: name.String()})
		}
		for rows := content.Requests; len(rows) > 0; {
			labels := rows[0].Labels
			tally := economics.NewTally(inputs.Prices)
			for ; len(rows) > 0 && rows[0].Labels == labels; rows = rows[1:] {
				tally.Add(&rows[0])
			}
			spend := tally.Spend()
			batch := &result.BatchSummary{Via: labels.Via, Agent: labels.Agent, Session: labels.Session, Model: labels.Model, Totals: spend.ToTotals()}
			entries = append(entries, result.LedgerEntry{Event: ledger.NewEvent(ledger.KindUsage, labels.Task, spend.First), Batch: batch, Path: name.String()})
		}
		return nil
	})
	entries = slices.DeleteFunc(entries, func(e result.LedgerEntry) bool {
		return task != nil && e.Task != task.Name || e.Time < options.Since || options.Until != 0 && e.Time >= options.Until
	})
	slices.SortStableFunc(entries, func(a, b result.LedgerEntry) int { return cmp.Compare(a.Time, b.Time) })
	return entries, err
}

// HistoryShallow reports that older commits could not be searched for lost segments.
const HistoryShallow finding.Code = "history_shallow"

// ledgerAudit lists the valid, corrupt and lost segments of a revision.
type ledgerAudit struct {
	validCount int
	// isInvalid has the names of the corrupt segments, including those in a corrupt pack.
	isInvalid   map[ledger.Name]bool
	corruptions []*ledger.Corruption
	// lost has valid copies, from history, of the segments that the revision lacks.
	lost              []load.LostSegment
	isHistoryComplete bool
}

// VerifyLedger checks the digest of every segment at rev ("" is the work tree), and searches history for lost segments.
func VerifyLedger(repo *Repo, rev string) (verified result.LedgerVerification, err error) {
	revision, err := repo.LoadRevision(rev)
	if err != nil {
		return verified, err
	}
	inputs, err := repo.LoadInputs(rev)
	if err != nil {
		return verified, err
	}
	audit, err := auditLedger(repo, revision)
	if err != nil {
		return verified, err
	}
	findings, err := revision.FindMisnamedSegments()
	if err != nil {
		return verified, err
	}
	undeclared, err := revision.CheckPacksDeclared()
	if err != nil {
		return verified, err
	}
	findings = append(findings, undeclared...)
	exemptions, err := inputs.Exemptions("")
	var used []result.Exemption
	for _, f := range audit.listFindings() {
		i := slices.IndexFunc(exemptions, func(e evaluate.Exemption) bool { return slices.Contains(e.Segments, f.Path) })
		if i < 0 {
			findings = append(findings, f)
			continue
		}
		e := evaluate.DescribeExemption(inputs.Policy, exemptions[i])
		if !e.Approved && len(inputs.Policy.Approvers) > 0 {
			findings = append(findings, f)
		} else if !slices.ContainsFunc(used, func(other result.Exemption) bool { return other.Path == e.Path }) {
			used = append(used, e)
			findings = append(findings, finding.Finding{Level: finding.Warn, Code: result.Exempted, Subject: e.Task, Path: e.Path, Message: e.String()})
		}
	}
	verified = result.LedgerVerification{Evaluation: result.NewEvaluation(findings), ValidSegmentCount: audit.validCount}
	verified.Exemptions = used
	return verified, err
}

func auditLedger(repo *Repo, revision *load.Revision) (ledgerAudit, error) {
	audit := ledgerAudit{isInvalid: map[ledger.Name]bool{}, isHistoryComplete: true}
	if err := audit.decodeSegments(revision); err != nil {
		return audit, err
	}
	var lookupErr error
	isValid := func(name ledger.Name) bool {
		isPresent, err := revision.HasSegment(name)
		lookupErr = cmp.Or(lookupErr, err)
		return isPresent && !audit.isInvalid[name]
	}
	committed := revision
	if revision.Commit == "" {
		_, head, err := repo.Repository.ReadHead()
		if head == "" {
			return audit, err
		}
		committed, err = repo.Repository.LoadRevision("HEAD")
		if err == nil {
			audit.lost, err = ingest.ListMissingSegments(committed, isValid)
		}
		if err != nil {
			return audit, err
		}
	}
	lost, isComplete, err := committed.ListLostSegments(func(*gitrepo.Commit) bool { return true })
	audit.lost = append(audit.lost, slices.DeleteFunc(lost, func(s load.LostSegment) bool { return isValid(s.Name) })...)
	audit.isHistoryComplete = isComplete
	return audit, cmp.Or(err, lookupErr)
}

// decodeSegments verifies the packs of revision and decodes its segments, one day at a time.
func (a *ledgerAudit) decodeSegments(revision *load.Revision) (err error) {
	a.corruptions, err = revision.VerifyPacks()
	if err != nil {
		return err
	}
	addSegment := func(name ledger.Name, _ ledger.Content, corruption *ledger.Corruption) error {
		if corruption == nil {
			a.validCount++
			return nil
		}
		a.isInvalid[name] = true
		if corruption.Pack == "" {
			a.corruptions = append(a.corruptions, corruption)
		}
		return nil
	}
	return ledger.VisitDays(revision, func(segments []ledger.Segment) error { return ledger.VisitSegments(segments, addSegment) })
}

func (a ledgerAudit) listFindings() (findings []finding.Finding) {
	const restore = "majordomus ledger restore"
	lost := map[ledger.Name]load.LostSegment{}
	for _, segment := range a.lost {
		lost[segment.Name] = segment
	}
	for _, corruption := range a.corruptions {
		f := evaluate.DescribeCorruption(corruption)
		if corruption.Pack != "" {
			f.Fix += "\nif it is still corrupt, no valid copy exists: delete the file, and run that command again"
		} else if _, isRecoverable := lost[corruption.Name]; !isRecoverable {
			f.Fix += "\nif it is still corrupt, no valid copy exists: delete the file, and import that usage again"
		}
		delete(lost, corruption.Name)
		findings = append(findings, f)
	}
	for _, segment := range lost {
		message := fmt.Sprintf("a segment of %s is missing from the work tree", segment.Task)
		if segment.RemovedBy != "" {
			message = fmt.Sprintf("commit %s removed a segment of %s from the ledger", segment.RemovedBy.Short(), segment.Task)
		}
		findings = append(findings, finding.Finding{
			Level: finding.Fail, Code: result.SegmentRemoved, Subject: segment.Task.String(), Path: segment.Name.String(), Message: message, Fix: restore,
		})
	}
	if !a.isHistoryComplete {
		findings = append(findings, finding.Finding{
			Level: finding.Warn, Code: HistoryShallow, Subject: "ledger", Fix: "git fetch --unshallow",
			Message: "this clone is shallow, so older commits were not searched for lost segments",
		})
	}
	return findings
}

// RestoreLedger restores every lost or corrupt segment to the work tree, from history and the store, and then verifies it.
func RestoreLedger(repo *Repo) (verified result.LedgerVerification, err error) {
	packPaths, err := restorePacks(repo)
	if err != nil {
		return verified, err
	}
	var restoredPaths []string
	err = repo.withWriteTransaction(func(tx *Transaction) error {
		files, err := listRestorableSegments(tx)
		if err != nil {
			return err
		}
		flushed, err := tx.Flusher.Flush(ingest.FlushOptions{Match: func(ledger.File) bool { return false }})
		if err != nil {
			return err
		}
		writtenPaths, err := tx.Flusher.WriteSegments(files)
		restoredPaths = slices.Concat(packPaths, flushed.WrittenPaths, writtenPaths)
		return err
	})
	if err == nil {
		verified, err = VerifyLedger(repo, "")
		verified.RestoredPaths = restoredPaths
	}
	return verified, err
}

// restorePacks rewrites the packs of HEAD that are missing or corrupt in the work tree, and returns their paths.
func restorePacks(repo *Repo) (paths []string, err error) {
	err = repo.withWriteTransaction(func(tx *Transaction) error {
		return tx.Checkout.Head.VisitRestorablePacks(tx.Checkout.Work, func(pack ledger.PackFile) error {
			paths = append(paths, pack.Name.String())
			return fileutil.NewWriter(tx.Checkout.Root).Write(pack.Name.String(), pack.Data)
		})
	})
	return paths, err
}

func listRestorableSegments(tx *Transaction) ([]ledger.File, error) {
	audit, err := auditLedger(tx.Repo, tx.Checkout.Work)
	if err != nil {
		return nil, err
	}
	change, err := tx.Checkout.BuildChange()
	if err != nil {
		return nil, err
	}
	isCorrupt := func(file ledger.File) bool {
		return slices.ContainsFunc(audit.corruptions, func(c *ledger.Corruption) bool { return c.Name == file.Name })
	}
	var lost []load.LostSegment
	for _, file := range tx.Store.Flushed.ListFiles(isCorrupt) {
		lost = append(lost, load.LostSegment{File: file})
	}
	lost = append(lost, audit.lost...)
	for _, removed := range change.RemovedSegments {
		lost = append(lost, load.LostSegment{File: removed.File})
	}
	return tx.Recovery.ListRestorable(lost)
}
