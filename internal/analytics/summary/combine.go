package summary

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/usage"
)

// Part is the summary of one repository.
type Part struct {
	Summary *Summary
	// Infos describes the summary's tasks, and may be nil.
	Infos map[string]tasks.Info
	// HasSharedUsage is true if some of the repository's usage is counted in another part.
	HasSharedUsage bool
}

type dimensionValue struct {
	key   Key
	value string
}

// Qualify returns a value of key in repository, as REPOSITORY:VALUE if another repository of the summary has it too.
func (s *Summary) Qualify(repository string, key Key, value string) string {
	if s.isAmbiguous[dimensionValue{key, value}] {
		return repository + ":" + value
	}
	return value
}

// Combine returns the sum of parts, which must have the same keys, period and zone and no request in
// common, and the descriptions of its tasks. A task or milestone whose name several repositories use
// is called REPOSITORY:NAME. A ticket such as ENG-42 is the same task in all of them.
func Combine(parts []Part) (*Summary, map[string]tasks.Info) {
	if len(parts) == 1 {
		return parts[0].Summary, parts[0].Infos
	}
	combined := New(parts[0].Summary.prices, parts[0].Summary.Query)
	combined.Teams = nil
	infos := map[string]tasks.Info{}
	combined.isAmbiguous = findAmbiguousValues(parts)
	for _, part := range parts {
		repository := part.Summary.Repository
		combined.addPart(&part)
		for name, info := range part.Infos {
			info.Name = combined.Qualify(repository, ByTask, name)
			info.Milestone = combined.Qualify(repository, ByMilestone, info.Milestone)
			if first, isShared := infos[info.Name]; isShared {
				first.Observed = first.Observed && info.Observed
				first.Events = ledger.DeduplicateEvents(slices.Concat(first.Events, info.Events))
				info = first
			}
			infos[info.Name] = info
		}
	}
	slices.SortStableFunc(combined.Events, func(a, b ledger.Event) int { return cmp.Compare(a.Time, b.Time) })
	return combined, infos
}

func (s *Summary) addPart(from *Part) {
	part := from.Summary
	for key, g := range part.groups {
		key.part = from
		s.groups[key] = &group{groupKey: key, tally: g.tally, committed: g.committed}
	}
	for _, task := range part.Tasks.ListTasks() {
		s.Tasks.Add(usage.Task{Name: s.Qualify(part.Repository, ByTask, task.Name), Kind: task.Kind})
	}
	for _, gap := range part.Gaps {
		gap.Task = s.Qualify(part.Repository, ByTask, gap.Task)
		s.Gaps = append(s.Gaps, gap)
	}
	s.Events = append(s.Events, part.Events...)
	s.Corruptions = append(s.Corruptions, part.Corruptions...)
	s.Teams = append(s.Teams, part.Teams...)
}

// findAmbiguousValues returns the names of the tasks and milestones that more than one of parts has.
func findAmbiguousValues(parts []Part) map[dimensionValue]bool {
	isSeen := map[dimensionValue]bool{}
	isAmbiguous := map[dimensionValue]bool{}
	for _, part := range parts {
		values := map[dimensionValue]bool{}
		addTask := func(task usage.Task) {
			// A tracker with project keys serves many repositories, but each has its own issue numbers.
			if task.Kind != usage.KeyTask || strings.Trim(task.Name, "0123456789") == "" {
				values[dimensionValue{ByTask, task.Name}] = true
			}
		}
		for _, task := range part.Summary.Tasks.ListTasks() {
			addTask(task)
		}
		for _, info := range part.Infos {
			addTask(info.Task)
			if info.Milestone != "" {
				values[dimensionValue{ByMilestone, info.Milestone}] = true
			}
		}
		for value := range values {
			isAmbiguous[value] = isSeen[value]
		}
		maps.Copy(isSeen, values)
	}
	return isAmbiguous
}
