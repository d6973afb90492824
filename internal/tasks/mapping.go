package tasks

import (
	"strings"

	"majordomus/usage"
	"majordomus/usage/attribution"
)

// MapRecorded returns the task that recorded usage belongs to now. An unmerged
// branch or a key may name an issue that was filed after the usage was recorded. Any
// branch may name a ticket, which existed before the policy had a rule for it.
func MapRecorded(namer *attribution.TaskResolver, task usage.Task, merged bool) usage.Task {
	if task.Kind == usage.BranchTask && (!merged || namer.Tickets.Find(task.Name) != "") {
		if named := namer.ResolveBranch(task.Name); named.Kind == usage.KeyTask || named.Name != "" && !merged {
			task = named
		}
	}
	if task.Kind == usage.KeyTask {
		if named := namer.ResolveName(task.Name); named.Kind == usage.IssueTask && strings.EqualFold(named.Name, task.Name) {
			task = named
		}
	}
	return task
}

// PreferIssue returns task as an issue if the plan has its name, whatever its recorded kind.
func PreferIssue(namer *attribution.TaskResolver, task usage.Task) usage.Task {
	if named := namer.ResolveName(task.Name); named.Kind == usage.IssueTask && named.Name == task.Name {
		return named
	}
	return task
}

// MayNameTicket reports whether slug may be that of a branch of the ticket with ticketSlug: it
// contains ticketSlug, and not as part of a longer number.
func MayNameTicket(slug, ticketSlug string) bool {
	isDigitAt := func(index int) bool {
		return index >= 0 && index < len(slug) && slug[index] >= '0' && slug[index] <= '9'
	}
	for start := range len(slug) {
		end := start + len(ticketSlug)
		if strings.HasPrefix(slug[start:], ticketSlug) && (!isDigitAt(start-1) || !isDigitAt(start)) && (!isDigitAt(end-1) || !isDigitAt(end)) {
			return true
		}
	}
	return false
}
