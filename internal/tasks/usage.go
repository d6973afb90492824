package tasks

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"

	"majordomus/economics"
	"majordomus/economics/prices"
	"majordomus/ledger"
	"majordomus/usage"
)

// Usage is the part of the ledger that belongs to one task, change or window.
type Usage struct {
	Cells []economics.Cell
	// Events is sorted by time.
	Events      []ledger.Event
	Corruptions []*ledger.Corruption
}

// NewUsage returns all of records, with one cell for each request.
func NewUsage(records *ledger.RecordSet) *Usage {
	u := &Usage{Events: records.Events, Corruptions: records.Corruptions}
	for r := range records.Requests.All() {
		u.Cells = append(u.Cells, economics.Cell{Request: r})
	}
	return u
}

// Merged returns the part of u that the base has.
func (u *Usage) Merged() *Usage { return u.filterByMerged(true) }

// Unmerged returns the part of u that the base lacks.
func (u *Usage) Unmerged() *Usage { return u.filterByMerged(false) }

func (u *Usage) filterByMerged(merged bool) *Usage {
	return &Usage{
		Cells:       slices.DeleteFunc(slices.Clone(u.Cells), func(c economics.Cell) bool { return c.Labels.Merged != merged }),
		Events:      slices.DeleteFunc(slices.Clone(u.Events), func(e ledger.Event) bool { return e.Merged != merged }),
		Corruptions: slices.DeleteFunc(slices.Clone(u.Corruptions), func(c *ledger.Corruption) bool { return c.Merged != merged }),
	}
}

// SortByTime sorts the cells by the time of their last request.
func (u *Usage) SortByTime() {
	slices.SortFunc(u.Cells, func(a, b economics.Cell) int { return cmp.Compare(a.Time, b.Time) })
}

// SliceByTime returns the cells after from and up to to, and all events. The cells must be sorted.
func (u *Usage) SliceByTime(from, to usage.Instant) *Usage {
	findAfter := func(timestamp usage.Instant) int {
		return sort.Search(len(u.Cells), func(i int) bool { return u.Cells[i].Time > timestamp })
	}
	return &Usage{Cells: u.Cells[findAfter(from):findAfter(to)], Events: u.Events}
}

// HasMerged reports whether the base has any of the requests.
func (u *Usage) HasMerged() bool {
	return slices.ContainsFunc(u.Cells, func(c economics.Cell) bool { return c.Labels.Merged })
}

// HasSpend reports whether u has a request or a commitment.
func (u *Usage) HasSpend() bool {
	return len(u.Cells) > 0 || len(economics.ListCommitments(u.Events)) > 0
}

// ListEvents returns the events of one kind.
func (u *Usage) ListEvents(kind ledger.Kind) []ledger.Event {
	return slices.DeleteFunc(slices.Clone(u.Events), func(e ledger.Event) bool { return e.Kind != kind })
}

// BuildHistory returns u in the form that limits are evaluated on.
func (u *Usage) BuildHistory(list *prices.List) economics.History {
	return economics.History{Prices: list, Cells: u.Cells, Commitments: economics.ListCommitments(u.Events)}
}

// FindLastSpend returns the time of the last request or commitment, or zero.
func (u *Usage) FindLastSpend() (last usage.Instant) {
	for _, c := range u.Cells {
		last = max(last, c.Time)
	}
	for _, c := range economics.ListCommitments(u.Events) {
		last = max(last, c.Time)
	}
	return last
}

// Set groups usage by task name. A request that two tasks claim is in the usage of both.
type Set struct {
	byName map[string]*Usage
	kinds  map[string]usage.TaskKind
	// corruptions is keyed by slug, because a corrupt segment's task is unknown. Those under "" may affect any task.
	corruptions map[string][]*ledger.Corruption
}

// NewSet returns an empty Set.
func NewSet() *Set {
	return &Set{byName: map[string]*Usage{}, kinds: map[string]usage.TaskKind{}, corruptions: map[string][]*ledger.Corruption{}}
}

// AddCell adds cell to the usage of its own task and of otherTasks.
func (s *Set) AddCell(cell economics.Cell, otherTasks []usage.Task) {
	own := s.Add(cell.Labels.Task)
	own.Cells = append(own.Cells, cell)
	for _, task := range otherTasks {
		other := s.Add(task)
		other.Cells = append(other.Cells, cell)
	}
}

// AddRecords adds the requests, events and corruptions of records.
func (s *Set) AddRecords(records *ledger.RecordSet) {
	for r := range records.Requests.All() {
		s.AddCell(economics.Cell{Request: r}, records.Requests.ListOtherTasks(r))
	}
	for _, e := range records.Events {
		u := s.Add(e.GetTask())
		u.Events = append(u.Events, e)
	}
	for _, c := range records.Corruptions {
		s.corruptions[c.Name.Slug] = append(s.corruptions[c.Name.Slug], c)
	}
}

// Add registers task, and returns its usage.
func (s *Set) Add(task usage.Task) *Usage {
	u := s.byName[task.Name]
	if u == nil {
		// Decoded labels are substrings of a whole day's index, which they would keep in memory.
		name := strings.Clone(task.Name)
		u = &Usage{}
		s.byName[name] = u
		s.kinds[name] = usage.TaskKind(strings.Clone(string(task.Kind)))
	} else if task.Kind != usage.BranchTask && s.kinds[task.Name] == usage.BranchTask {
		// A name that is recorded with two kinds is evaluated over its whole lifetime.
		s.kinds[task.Name] = task.Kind
	}
	return u
}

// Get returns the usage of the task called name, which may be empty. "" is unattributed usage.
func (s *Set) Get(name string) *Usage {
	u := s.byName[name]
	if u == nil {
		u = &Usage{}
	}
	if len(s.corruptions) > 0 {
		u.Corruptions = slices.Concat(s.corruptions[ledger.Slug(name)], s.corruptions[""])
	}
	return u
}

// GetKind returns the kind that the task called name was recorded with.
func (s *Set) GetKind(name string) usage.TaskKind { return s.kinds[name] }

// ListTasks returns the tasks that have usage or events, sorted by name.
func (s *Set) ListTasks() (tasks []usage.Task) {
	for _, name := range slices.Sorted(maps.Keys(s.kinds)) {
		if name != "" {
			tasks = append(tasks, usage.Task{Name: name, Kind: s.kinds[name]})
		}
	}
	return tasks
}

// Combine applies [Combine] to the usage of the named tasks.
func (s *Set) Combine(names []string) *Usage {
	usages := make([]*Usage, len(names))
	for i, name := range names {
		usages[i] = s.Get(name)
	}
	return Combine(usages...)
}

// Combine returns the sum of the usage of different tasks, with each request once.
func Combine(usages ...*Usage) *Usage {
	combined := &Usage{}
	isCounted := map[*usage.Request]bool{}
	for _, u := range usages {
		for _, c := range u.Cells {
			// Only a single request can be claimed by two tasks.
			if c.Group != nil || !isCounted[c.Request] {
				combined.Cells = append(combined.Cells, c)
			}
			if c.Group == nil {
				isCounted[c.Request] = true
			}
		}
		combined.Events = append(combined.Events, u.Events...)
		combined.Corruptions = append(combined.Corruptions, u.Corruptions...)
	}
	return combined
}
