package render

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/policy"
)

// PrintGate prints the decision on an action, with its tier, its limits and the deciding rule.
func (p *Printer) PrintGate(gate result.Gate) {
	tier := "  tier " + string(gate.Tier) + includeIf(len(gate.TierReasons) > 0, ": "+strings.Join(gate.TierReasons, "; "))
	p.PrintLine(Strong(gate.Action), Plain(includeIf(gate.Task != "", " for "+gate.Task)), Faint(tier))
	p.printActionLimits(gate.Verdicts)
	p.printFindingsParagraph(gate.Findings)

	outcome := map[result.Outcome]Span{
		result.Pass: Success("allowed"), result.Warn: Warning("allowed with warnings"),
		result.Refuse: Failure("denied"), result.ApprovalRequired: Warning("pending approval"),
	}[gate.Outcome]
	p.PrintLine(outcome, Plain(": "+gate.Rule+", "+string(gate.Reason)), formatPolicySource(gate.Basis, "no policy yet, so every class is manual"))
	if gate.DryRun {
		p.PrintLine(Faint("this was a dry run: nothing was recorded or run"))
	}
	p.printStagingHint(gate.WrittenPaths)
}

// printActionLimits prints each limit with the amount that an action requests from it.
func (p *Printer) printActionLimits(verdicts []economics.Verdict) {
	table := Table{
		Indent: 2, RightAligned: []int{3, 4, 5, 6},
		Header: []string{"limit", "window", "class", "maximum", "consumed", "requested", "remaining", "state", "note"},
	}
	for _, v := range verdicts {
		measure := v.Limit.Measure
		style := selectStateStyle(v.State)
		used := measure.Format(v.Consumed)
		remaining := measure.Format(v.Remaining())
		if len(v.AssumedModels) > 0 {
			used += " + " + measure.Format(v.Assumed) + " assumed"
		}
		if v.IsPartial() {
			used = "at least " + used
			remaining = "unknown"
		}
		table.AddRow(Plain(strings.TrimSpace(v.Budget+" "+v.Limit.Name)), Faint(v.FormatWindow()), Faint(string(v.Class)),
			Plain(measure.Format(v.Max)), Plain(used), Plain(measure.Format(v.Requested)),
			style(remaining), style(string(v.State)), Faint(v.Note))
	}
	p.PrintTable(table)
}

// PrintPendingApprovals lists the exemptions and requests that need approval.
func (p *Printer) PrintPendingApprovals(pending result.PendingApprovals) {
	table := Table{Header: []string{"id", "kind", "task", "requested", "by", "reason"}}
	for _, exemption := range pending.Exemptions {
		table.AddRow(Strong(exemption.ID), Plain("exemption"), Plain(exemption.Task), Plain(exemption.Description), Plain(exemption.Author),
			Plain(exemption.Reason))
	}
	for _, request := range pending.Requests {
		kind := "request"
		if request.HasUnsignedGrant {
			kind = "unsigned grant"
		}
		description := request.Class + ", " + policy.Dollars.Format(request.Event.Action.Cost) + ", tier " + string(request.Tier)
		table.AddRow(Strong(request.ID), Plain(kind), Plain(request.Task), Plain(description), Plain(request.Requester), Plain(request.Rule))
	}
	if len(table.Rows) == 0 {
		p.Printf("no pending approvals")
		return
	}
	p.PrintTable(table)
	p.EnsureBlankLine()
	p.PrintFindings(pending.Findings)
	approvableRows := table.Rows
	if !pending.HasApprovers {
		approvableRows = approvableRows[len(pending.Exemptions):]
	}
	if len(approvableRows) > 0 {
		p.PrintFix("", "to review and approve one: "+finding.FormatCommand("majordomus", "approve", approvableRows[0][0].Text))
	}
}

// PrintProposal prints everything that an approval would cover.
func (p *Printer) PrintProposal(proposal result.Proposal) {
	defer p.EnsureBlankLine()
	request := proposal.Request
	if request == nil {
		p.PrintLine(Plain("about to sign "), Strong(proposal.Path))
		for line := range strings.Lines(proposal.Text) {
			p.Printf("  %s", line)
		}
		return
	}
	p.PrintLine(Plain("about to grant request "), Strong(request.ID))
	table := Table{Indent: 2}
	addField := func(name, value string) {
		if value != "" {
			table.AddRow(Faint(name), Plain(value))
		}
	}
	addField("action", request.Class)
	addField("task", request.Task)
	addField("id", request.Key)
	addField("cost", "$"+request.CostUSD)
	addField("tokens", includeIf(request.TokenCount > 0, finding.FormatThousands(strconv.FormatInt(request.TokenCount, 10))))
	for _, name := range slices.Sorted(maps.Keys(request.Counters)) {
		addField("count "+name, request.Counters[name].String())
	}
	for _, name := range slices.Sorted(maps.Keys(request.Bindings)) {
		addField("bind "+name, "fingerprint "+result.FormatRequestID(request.Bindings[name]))
	}
	addField("command", includeIf(request.Command != "", "fingerprint "+result.FormatRequestID(request.Command)))
	addField("tier", string(request.Tier))
	addField("rule", request.Rule)
	addField("requested", request.Time.Time().Format("2006-01-02 15:04 UTC")+" by "+request.Requester)
	p.PrintTable(table)
}

// PrintApprove prints the result of "approve ID".
func (p *Printer) PrintApprove(approval result.Approve) {
	p.printActionLimits(approval.Verdicts)
	p.printFindingsParagraph(approval.Findings)
	answer := Success(cmp.Or(approval.Answer, "already decided"))
	if !approval.Outcome.IsAllowed() {
		answer = Failure("not approved")
	}
	p.PrintLine(answer, Plain(": "+approval.ID+", "+approval.Subject),
		Faint(includeIf(approval.Signer != "", " (with the key of "+approval.Signer+")")))
	switch {
	case len(approval.WrittenPaths) > 0:
		p.PrintLine(Plain("to stage it for your next commit: "), Command(stageCommand))
	case approval.Answer != "":
		p.PrintFix("", "it applies in every worktree of this clone; to commit it, run on the task's branch: majordomus usage import")
	}
}
