package app

import (
	"cmp"
	"slices"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/ingest"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// AssignOptions selects a session and its new task. Reason and KeyFile apply to the exemptions for its previous tasks.
type AssignOptions struct {
	Session, Task   string
	Reason, KeyFile string
	// Range selects the part of the session to assign.
	Range usage.Range
}

// AssignSession attributes a session's requests to a task, and writes an exemption for each task that loses requests.
func AssignSession(repo *Repo, options AssignOptions) (result.Assign, error) {
	signer, err := openNamedSigner(repo, options.KeyFile)
	if err != nil {
		return result.Assign{}, err
	}
	author, err := repo.readActor()
	if err != nil {
		return result.Assign{}, err
	}
	return runSyncedTransaction(repo, state.Write, func(tx *Transaction) (assigned result.Assign, err error) {
		task, err := tx.Workspace.ResolveTaskOrKey(options.Task)
		if err != nil {
			return assigned, err
		}
		if task.Name == "" {
			return assigned, finding.Errorf("usage can be reassigned to another task, but cannot be unassigned").WithFix("specify the task to assign it to")
		}
		session, err := tx.Ingester.Sessions.FindUsage(options.Session, options.Range)
		if err != nil {
			return assigned, err
		}
		assigned = result.Assign{Session: session.ID, Task: task.Name}
		assigned.PreviousTasks, err = listTasksToExempt(tx, session, task)
		if err != nil {
			return assigned, err
		}
		assigned.WrittenPaths, err = moveSession(tx, session, task)
		if err != nil {
			return assigned, err
		}
		assigned.Totals = economics.Sum(tx.Checkout.BaseInputs.Prices, session.GetRequests().All()).ToTotals()
		for _, previousTask := range assigned.PreviousTasks {
			summary, findings, err := writeExemption(tx, signer, &policy.Exemption{
				Task: previousTask, Author: author, Reason: cmp.Or(options.Reason, "the session was work on "+task.Name),
				Sessions: []policy.SessionReassignment{{Session: session.ID, To: task.Name}}, SessionRange: options.Range,
			})
			if err != nil {
				return assigned, err
			}
			assigned.Exemptions = append(assigned.Exemptions, summary)
			assigned.Findings = append(assigned.Findings, findings...)
			assigned.WrittenPaths = append(assigned.WrittenPaths, summary.Path)
		}
		mergeFindings, err := buildExemptionMergeFindings(tx, assigned.Exemptions)
		assigned.Findings = append(assigned.Findings, mergeFindings...)
		return assigned, err
	})
}

// moveSession flushes the previous tasks of session, assigns it to task, flushes task, and returns the written paths.
func moveSession(tx *Transaction, session ingest.SessionUsage, task usage.Task) (paths []string, err error) {
	var previousTasks []string
	for _, other := range session.Tasks {
		if other.Name != task.Name {
			previousTasks = append(previousTasks, other.Name)
		}
	}
	if len(previousTasks) > 0 {
		flushed, err := tx.Flusher.Flush(ingest.FlushOptions{Match: func(file ledger.File) bool { return slices.Contains(previousTasks, file.Task.Name) }})
		if err != nil {
			return nil, err
		}
		paths = flushed.WrittenPaths
	}
	if err := tx.Ingester.AssignSession(session, task, previousTasks); err != nil {
		return nil, err
	}
	flushed, err := tx.Flusher.FlushTask(task)
	return slices.Concat(paths, flushed.WrittenPaths), err
}

// listTasksToExempt returns the tasks that need an exemption for session to move to target.
// An earlier reassignment to a third task is an error, because it would contradict this one.
func listTasksToExempt(tx *Transaction, session ingest.SessionUsage, target usage.Task) (names []string, err error) {
	for _, task := range session.Tasks {
		remainingTimes := session.ListRequestTimes(task)
		exemptions, err := tx.Checkout.BaseInputs.Exemptions(task.Name)
		if err != nil {
			return nil, err
		}
		for _, exemption := range exemptions {
			i := slices.IndexFunc(exemption.Sessions, func(r policy.SessionReassignment) bool { return r.Session == session.ID })
			if i < 0 || !slices.ContainsFunc(remainingTimes, exemption.SessionRange.Contains) {
				continue
			}
			if exemption.Sessions[i].To != target.Name {
				return nil, StateError{finding.Errorf("exemption %s reassigns this session from %s to %s", exemption.ID, task, exemption.Sessions[i].To).
					WithFix("delete " + exemption.Path + " to revoke it, and assign the session again")}
			}
			remainingTimes = slices.DeleteFunc(remainingTimes, exemption.SessionRange.Contains)
		}
		if task.Name != target.Name && len(remainingTimes) > 0 {
			names = append(names, task.Name)
		}
	}
	return names, nil
}
