package app

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/internal/approval"
	"majordomus/internal/evaluate"
	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/load"
	"majordomus/internal/result"
	"majordomus/internal/signing"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// ExemptOptions describes an exemption. Without limits, gaps, models or segments, it covers the task's current violations.
type ExemptOptions struct {
	Task, Reason           string
	Limits                 []policy.LimitIncrease // From is unset; a zero To means 25% headroom
	Gaps, Models, Segments []string
	Until                  usage.Instant // zero for the default duration
	KeyFile                string
}

// ListExemptions returns the exemptions of the work tree and its base, sorted by task and then by grant time.
func ListExemptions(repo *Repo) (listed []result.ListedExemption, err error) {
	inputs, err := repo.LoadInputs("")
	if err != nil {
		return nil, err
	}
	exemptions, err := inputs.Exemptions("")
	slices.SortStableFunc(exemptions, func(a, b evaluate.Exemption) int {
		return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.GrantedAt, b.GrantedAt))
	})
	for _, exemption := range exemptions {
		listed = append(listed, describeListedExemption(inputs, exemption))
	}
	return listed, err
}

func describeListedExemption(inputs evaluate.Inputs, exemption evaluate.Exemption) result.ListedExemption {
	return result.ListedExemption{Exemption: evaluate.DescribeExemption(inputs.Policy, exemption), Expired: exemption.ExpiresAt < inputs.Now}
}

// CreateExemption writes an exemption to the work tree. It signs it only if options.KeyFile is set.
func CreateExemption(repo *Repo, options ExemptOptions) (result.Exempt, error) {
	signer, err := openNamedSigner(repo, options.KeyFile)
	if err != nil {
		return result.Exempt{}, err
	}
	author, err := repo.readActor()
	if err != nil {
		return result.Exempt{}, err
	}
	return runSyncedTransaction(repo, state.Write, func(tx *Transaction) (result.Exempt, error) {
		task, err := tx.Workspace.ResolveTaskOrKey(options.Task)
		if err != nil {
			return result.Exempt{}, err
		}
		exemption := &policy.Exemption{
			Task: task.String(), Author: author, Reason: options.Reason, ExpiresAt: options.Until,
			Gaps: options.Gaps, Models: options.Models, Segments: options.Segments,
		}
		if err := fillExemption(tx, exemption, task, options.Limits); err != nil {
			return result.Exempt{}, err
		}
		summary, findings, err := writeExemption(tx, signer, exemption)
		if err != nil {
			return result.Exempt{}, err
		}
		tx.Recovery.Discard(exemption)
		summaries := []result.Exemption{summary}
		mergeFindings, err := buildExemptionMergeFindings(tx, summaries)
		return result.Exempt{Exemptions: summaries, Findings: append(findings, mergeFindings...)}, err
	})
}

// writeExemption sets the times and ID of exemption, and writes its file. signer may be nil.
func writeExemption(tx *Transaction, signer *signing.Signer, exemption *policy.Exemption) (summary result.Exemption, findings []finding.Finding, err error) {
	exemption.GrantedAt = tx.Now / 1000 * 1000 // whole seconds
	exemption.ExpiresAt = cmp.Or(exemption.ExpiresAt, exemption.GrantedAt.Add(policy.DefaultExemptionDuration))
	if exemption.ExpiresAt <= tx.Now {
		return summary, nil, finding.Errorf("the exemption's expiry time %s is in the past", exemption.ExpiresAt).WithFix("set --until to a later time, or a duration such as 30d")
	}
	exemption.ID = exemption.ComputeID()
	data := exemption.Marshal()
	if signer != nil {
		data, err = policy.SignExemption(data, signer.Sign)
		if err != nil {
			return summary, nil, err
		}
	}
	// A file that cannot be parsed would fail every later check. It is not written, so the error has no location.
	path := policy.BuildExemptionPath(exemption.Task, exemption.ID)
	parsed, err := policy.ParseExemption(path, data)
	if err != nil {
		parseErr := *finding.WithLocation(err, "", 0)
		parseErr.Path = ""
		parseErr.Line = 0
		return summary, nil, &parseErr
	}
	summary = evaluate.DescribeExemption(tx.Checkout.BaseInputs.Policy, evaluate.Exemption{Exemption: parsed})
	if !summary.Approved {
		pending := approval.BuildPendingExemptionFinding(tx.Checkout.BaseInputs.Policy, parsed)
		if signer != nil {
			pending.Message += "; its signing key does not belong to an approver in the base's policy"
		}
		findings = append(findings, pending)
	}
	return summary, findings, fileutil.NewWriter(tx.Repo.Repository.Root).Write(path, data)
}

// fillExemption adds increases to exemption. If it is then still empty, it adds whatever resolves the violations of task.
func fillExemption(tx *Transaction, exemption *policy.Exemption, task usage.Task, increases []policy.LimitIncrease) error {
	evaluation, err := evaluateTaskAndActions(tx, task)
	if err != nil {
		return err
	}
	for _, evaluated := range evaluation.Tasks {
		if evaluated.ID == task.Name && len(evaluated.Uses) > 0 {
			exemption.Use = evaluated.Uses[len(evaluated.Uses)-1]
		}
	}
	for _, increase := range increases {
		increase, err = resolveIncrease(tx, increase, task, evaluation)
		if err != nil {
			return err
		}
		exemption.Limits = append(exemption.Limits, increase)
	}
	if len(exemption.Limits)+len(exemption.Gaps)+len(exemption.Models)+len(exemption.Segments) > 0 {
		return nil
	}
	violations := slices.DeleteFunc(evaluation.Violations, func(v result.Violation) bool { return v.Task != exemption.Task })
	if slices.ContainsFunc(violations, func(v result.Violation) bool { return v.CausesRefusal }) {
		violations = slices.DeleteFunc(violations, func(v result.Violation) bool { return !v.CausesRefusal })
	}
	// Removing a segment reduces the recorded spend, so the user must name the segment explicitly.
	violations = slices.DeleteFunc(violations, func(v result.Violation) bool { return v.Segment != "" })
	if len(violations) == 0 {
		return finding.Errorf("no budget currently blocks %s, so there is nothing to exempt", task).
			WithFix("to raise a limit in advance, specify it: --limit max_cost_usd --to 50")
	}
	for _, violation := range violations {
		exemption.Gaps = appendUnique(exemption.Gaps, violation.Gap)
		exemption.Models = appendUnique(exemption.Models, violation.Model)
		if violation.Raise == nil {
			continue
		}
		if i := slices.IndexFunc(exemption.Limits, func(r policy.LimitIncrease) bool { return r.Limit == violation.Raise.Limit }); i >= 0 {
			exemption.Limits[i].To = decimal.Max(exemption.Limits[i].To, violation.Raise.To)
		} else {
			exemption.Limits = append(exemption.Limits, *violation.Raise)
		}
	}
	return nil
}

func appendUnique(list []string, item string) []string {
	if item == "" || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// evaluateTaskAndActions evaluates task as finish does, and also its requested actions that have not started.
func evaluateTaskAndActions(tx *Transaction, task usage.Task) (result.Evaluation, error) {
	if evaluation, found, err := checkOtherBranch(tx, task); found || err != nil {
		return evaluation, err
	}
	inputs, change, err := tx.loadWorkTreeChange(task)
	if err != nil {
		return result.Evaluation{}, err
	}
	evaluation, err := evaluate.Review(inputs, change, task)
	records, readErr := evaluate.ReadRecords(inputs, ledger.NewTaskFilter(task.Name))
	if err := errors.Join(err, readErr); err != nil {
		return evaluation, err
	}
	for _, event := range listUnstartedActions(records.ListEvents(task.Name, ledger.ActionDenied, ledger.ApprovalRequested, ledger.ExecutionStarted), tx.Now) {
		grant, err := evaluate.Grant(inputs, change, event)
		if err != nil {
			return evaluation, err
		}
		evaluation.Violations = append(evaluation.Violations, grant.Violations...)
		evaluation.Verdicts = append(evaluation.Verdicts, grant.Verdicts...)
	}
	return evaluation, nil
}

// checkOtherBranch checks the newest branch that names task, if task is not being worked on here. found is true
// if that branch has usage of task which this checkout and the clone's store lack.
func checkOtherBranch(tx *Transaction, task usage.Task) (evaluation result.Evaluation, found bool, err error) {
	if task.Name == "" || tx.Bindings.ListCurrentBranchTasks()[task.Name] {
		return evaluation, false, nil
	}
	branches, err := tx.Checkout.ListBranches()
	var newest *gitrepo.Commit
	var name string
	for _, branch := range branches {
		if tx.Checkout.BaseInputs.Namer.ResolveBranch(branch.Name).Name != task.Name {
			continue
		}
		commit, err := tx.Checkout.ReadCommit(branch.Tip)
		if err != nil {
			return evaluation, false, err
		}
		if newest == nil || commit.CommitTime.After(newest.CommitTime) {
			newest = commit
			name = branch.Name
		}
	}
	if newest == nil || tx.Checkout.Base.Commit == "" {
		return evaluation, false, err
	}
	inputs, change, err := tx.Checkout.LoadComparison(load.CompareOptions{Head: string(newest.ID), Branch: name})
	if err != nil {
		return evaluation, false, err
	}
	added, err := change.AddedSegments.List(ledger.NewTaskFilter(task.Name))
	if err != nil {
		return evaluation, false, err
	}
	isLocal := ledger.CollectNames(ledger.NewSegments(tx.Store.Flushed.ListHeaders()))
	if !slices.ContainsFunc(added, func(segment ledger.Segment) bool { return !isLocal[segment.Name] }) {
		return evaluation, false, nil
	}
	evaluation, err = evaluate.Check(inputs, change, evaluate.CheckOptions{Task: task})
	return evaluation, true, err
}

// listUnstartedActions returns the latest unexpired action of each class that was requested but has not started.
func listUnstartedActions(actions []ledger.Event, now usage.Instant) []ledger.Event {
	lastStarted := map[string]int{}
	for _, event := range actions {
		if event.Kind == ledger.ExecutionStarted {
			lastStarted[event.Action.Class] = max(lastStarted[event.Action.Class], event.Action.Sequence)
		}
	}
	var unstarted []ledger.Event
	for _, event := range slices.Backward(actions) {
		if event.Action.Sequence > lastStarted[event.Action.Class] && event.Time > now.Add(-approval.RequestTTL) {
			unstarted = append(unstarted, event)
			lastStarted[event.Action.Class] = math.MaxInt // skip the earlier actions of this class
		}
	}
	return unstarted
}

// resolveIncrease sets increase.From to the limit that it raises, and increase.To if it is zero.
func resolveIncrease(tx *Transaction, increase policy.LimitIncrease, task usage.Task, evaluation result.Evaluation) (policy.LimitIncrease, error) {
	basePolicy := tx.Checkout.BaseInputs.Policy
	var exceeded, evaluated []policy.Limit
	needed := decimal.Zero
	for _, verdict := range evaluation.Verdicts {
		evaluated = append(evaluated, verdict.Limit)
		if verdict.Limit.Name == increase.Limit && verdict.Needed().GreaterThan(verdict.Limit.Max) {
			exceeded = append(exceeded, verdict.Limit)
			needed = decimal.Max(needed, verdict.Needed())
		}
	}
	declared := slices.Concat(basePolicy.ListBlockLimits(), basePolicy.ListClassLimits())
	filterByName := func(limits []policy.Limit) []policy.Limit {
		return slices.DeleteFunc(slices.Clone(limits), func(l policy.Limit) bool { return l.Name != increase.Limit })
	}
	// Several classes can have a limit of the same name, so prefer one that is exceeded.
	limits := exceeded
	if len(limits) == 0 {
		limits = filterByName(evaluated)
	}
	if len(limits) == 0 {
		limits = filterByName(declared)
		if slices.ContainsFunc(limits, func(l policy.Limit) bool { return !l.Max.Equal(limits[0].Max) }) {
			return increase, finding.Errorf("several classes have a limit named %s, and %s has reached none of them", increase.Limit, task).
				WithFix("request the action with majordomus gate first; the denial identifies the limit")
		}
	}
	if len(limits) == 0 {
		return increase, newUnknownLimitError(task, increase.Limit, slices.Concat(evaluated, declared))
	}
	lowest := slices.MinFunc(limits, func(a, b policy.Limit) int { return a.Max.Cmp(b.Max) })
	increase.From = lowest.Max
	if increase.To.IsZero() {
		increase.To = evaluate.AddHeadroom(decimal.Max(needed, increase.From))
	}
	if increase.To.LessThanOrEqual(increase.From) {
		return increase, finding.Errorf("%s is already %s, and an exemption can only raise it", increase.Limit, lowest.Measure.Format(increase.From)).WithFix("set --to to a higher amount")
	}
	return increase, nil
}

func newUnknownLimitError(task usage.Task, name string, limits []policy.Limit) error {
	var names []string
	for _, limit := range limits {
		names = appendUnique(names, limit.Name)
	}
	fix := "it has no limits, so it needs no exemption"
	if len(names) > 0 {
		fix = "choose from " + strings.Join(names, ", ")
	}
	return finding.Errorf("%s has no limit named %s", task, name).WithFix(fix)
}
