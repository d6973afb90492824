package app

import (
	"cmp"
	"hash/maphash"
	"iter"
	"maps"
	"slices"

	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/usage"
)

// ExportOptions selects the usage to export. The zero value selects the current branch's.
type ExportOptions struct {
	Task string
	All  bool
}

// ExportUsage passes recorded and pending usage to write, in time order. A request that two tasks claim has a row for each.
// It calls write outside the clone's lock, and does not modify the work tree.
func ExportUsage(repo *Repo, options ExportOptions, write func(rows iter.Seq[usage.Request]) error) (result.Export, error) {
	e := exporter{options: options, exportedTasks: map[string]bool{}}
	err := repo.withReadTransaction(e.prepareExport)
	if err != nil {
		return e.result, err
	}
	var readErr error
	err = write(func(yield func(usage.Request) bool) { readErr = e.yieldRows(yield) })
	e.result.Tasks = slices.Sorted(maps.Keys(e.exportedTasks))
	return e.result, cmp.Or(readErr, err)
}

type exporter struct {
	options       ExportOptions
	inputs        evaluate.Inputs
	groups        []dayGroup
	selectedTasks map[string]bool
	exportedTasks map[string]bool
	result        result.Export
}

func (e *exporter) prepareExport(tx *Transaction) (err error) {
	if err := tx.syncAndUnlock(); err != nil {
		return err
	}
	e.inputs, err = tx.Workspace.LoadInputs()
	if err != nil {
		return err
	}
	e.selectedTasks, err = listTasksToExport(tx, e.options)
	if err != nil {
		return err
	}
	var filter ledger.Filter
	if !e.options.All {
		filter = ledger.NewTaskFilter(slices.Collect(maps.Keys(e.selectedTasks))...)
		filter.MatchSubstring = true
		filter.MatchTruncated = true
	}
	e.result.Findings = tx.Ingester.Summary.ListUnparsedFindings()
	e.groups, err = groupDays(e.inputs.Ledger, filter)
	return err
}

// listTasksToExport returns the named task, or else the tasks of the current branch and those that it adds usage to.
func listTasksToExport(tx *Transaction, options ExportOptions) (map[string]bool, error) {
	if options.Task != "" || options.All {
		task, err := tx.Workspace.ResolveTask(options.Task)
		return map[string]bool{task.Name: true}, err
	}
	inputs := tx.Checkout.BuildInputs(tx.Checkout.Work)
	unmerged, err := readIntactRecords(inputs, inputs.Unmerged)
	if err != nil {
		return nil, err
	}
	names := tx.Bindings.ListCurrentBranchTasks()
	for request := range unmerged.Requests.All() {
		names[request.Labels.Task.Name] = true
	}
	return names, nil
}

// yieldRows reads one group at a time. The days of groups may interleave, so a row is buffered until every earlier day is read.
func (e *exporter) yieldRows(yield func(usage.Request) bool) error {
	var buffered []usage.Request
	for i, group := range e.groups {
		records, err := readIntactRecords(e.inputs, group.segments)
		if err != nil {
			return err
		}
		requests, err := listPortableRequests(&records.Requests, group.segments)
		if err != nil {
			return err
		}
		for _, request := range requests {
			buffered = e.appendClaims(buffered, request, records.Requests.ListOtherTasks(request))
		}
		slices.SortStableFunc(buffered, func(a, b usage.Request) int { return cmp.Compare(a.Time, b.Time) })
		for len(buffered) > 0 && (i == len(e.groups)-1 || buffered[0].Time < e.groups[i+1].firstDay) {
			if !yield(buffered[0]) {
				return nil
			}
			buffered = buffered[1:]
		}
	}
	return nil
}

// appendClaims appends a row for each selected task that claims request.
func (e *exporter) appendClaims(rows []usage.Request, request *usage.Request, otherTasks []usage.Task) []usage.Request {
	previousCount := len(rows)
	for _, task := range append([]usage.Task{request.Labels.Task}, otherTasks...) {
		// Merged usage under a branch's name belongs to an earlier branch of that name.
		isEarlierBranch := e.options.Task == "" && request.Labels.Merged && task.Kind == usage.BranchTask
		if !e.options.All && (!e.selectedTasks[task.Name] || isEarlierBranch) {
			continue
		}
		row := *request
		if task != request.Labels.Task {
			row.Labels = new(*request.Labels)
			row.Labels.Task = task
		}
		rows = append(rows, row)
		e.exportedTasks[task.String()] = true
	}
	e.result.RequestCount += min(len(rows)-previousCount, 1)
	return rows
}

// listPortableRequests returns rows that give the same sums in any ledger, in time order. Where the totals of a session
// exceed its requests, they are returned as source stores them, because the importer subtracts the requests again.
func listPortableRequests(deduplicated *usage.Set, source ledger.Source) (rows []*usage.Request, err error) {
	type sessionModel struct{ session, model string }
	excessLabels := map[sessionModel]*usage.Labels{}
	for request := range deduplicated.All() {
		if request.Labels.Form == usage.FormRunTotal {
			excessLabels[sessionModel{request.Labels.Session, request.Labels.Model}] = request.Labels
		} else {
			rows = append(rows, request)
		}
	}
	if len(excessLabels) > 0 {
		stored, err := ledger.ReadSource(source, ledger.Filter{})
		if err != nil {
			return nil, err
		}
		for total := range stored.Requests.Where(func(request *usage.Request) bool { return request.Labels.Form == usage.FormRunTotal }) {
			total.Labels = excessLabels[sessionModel{total.Labels.Session, total.Labels.Model}]
			if deduplicated.IsCounted(total.Key) {
				total.Labels = deduplicated.Find(total.Key).Labels
			}
			if total.Labels != nil {
				rows = append(rows, total)
			}
		}
	}
	slices.SortFunc(rows, usage.CompareByTime)
	return rows, nil
}

// dayGroup is a set of days whose requests can be deduplicated without reading any other day.
type dayGroup struct {
	firstDay usage.Instant
	segments ledger.Segments
}

// readIntactRecords returns the deduplicated records of source, attributed as in an evaluation with inputs.
func readIntactRecords(inputs evaluate.Inputs, source ledger.Source) (*ledger.RecordSet, error) {
	inputs.Ledger = source
	records, err := evaluate.ReadRecords(inputs, ledger.Filter{})
	if err == nil && len(records.Corruptions) > 0 {
		err = newCorruptionError(records.Corruptions[0])
	}
	return records, err
}

func newCorruptionError(c *ledger.Corruption) error {
	return &finding.Error{Path: c.GetPath(), Line: c.Line, Message: c.Describe() + ", so its usage would be omitted", Fix: "majordomus ledger restore"}
}

// dayMask selects the day's index in an occurrence.
const dayMask = 1<<20 - 1

// groupDays partitions the segments that filter matches, in order of first day, so that an export needs only one group in
// memory. Two days are in one group if they have copies of a request, or rows of a session with echoes or totals.
// A corrupt segment is an error, because an export cannot mark a value as uncertain.
func groupDays(source ledger.Source, filter ledger.Filter) ([]dayGroup, error) {
	segments, err := source.List(filter)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(segments, func(a, b ledger.Segment) int { return a.Name.Compare(b.Name) })
	// An occurrence is a key's hash in the high bits and a day's index in the low bits. A collision only merges two groups.
	var occurrences []uint64
	var days []usage.Instant
	daysBySession := map[string][]int{}
	hasIndirectRows := map[string]bool{}
	gatewayDayPairs := map[[2]usage.Instant]bool{}
	seed := maphash.MakeSeed()
	err = ledger.VisitSegments(segments, func(name ledger.Name, content ledger.Content, corruption *ledger.Corruption) error {
		if corruption != nil {
			return newCorruptionError(corruption)
		}
		if len(days) == 0 || days[len(days)-1] != name.Day {
			days = append(days, name.Day)
		}
		var labels *usage.Labels
		for _, request := range content.Requests {
			occurrences = append(occurrences, maphash.Bytes(seed, request.Key[:])&^dayMask|uint64(len(days)-1))
			if request.IsGatewayRow() && len(request.Time.ListMatchDays()) > 1 {
				gatewayDayPairs[[2]usage.Instant(request.Time.ListMatchDays())] = true
			}
			if request.Labels == labels {
				continue
			}
			labels = request.Labels
			for _, id := range []string{labels.Session, labels.Thread} {
				if id != "" {
					daysBySession[id] = slices.Compact(append(daysBySession[id], len(days)-1))
				}
			}
			if labels.Form != usage.FormSingle {
				hasIndirectRows[labels.Session] = true
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	groupStarts := dayPartition(slices.Clone(days))
	groupStarts.mergeCopies(occurrences)
	groupStarts.mergeAdjacent(days, gatewayDayPairs)
	for id := range hasIndirectRows {
		for _, day := range daysBySession[id] {
			groupStarts.mergeGroups(day, daysBySession[id][0])
		}
	}
	return groupStarts.groupSegments(days, segments), nil
}

// dayPartition has, for each day, the first day of its group.
type dayPartition []usage.Instant

func (p dayPartition) mergeGroups(a, b int) {
	earlier := min(p[a], p[b])
	later := max(p[a], p[b])
	for i := 0; earlier != later && i < len(p); i++ {
		if p[i] == later {
			p[i] = earlier
		}
	}
}

// mergeCopies merges the groups of days that have occurrences of the same key. It sorts occurrences.
func (p dayPartition) mergeCopies(occurrences []uint64) {
	slices.Sort(occurrences)
	for i := 1; i < len(occurrences); i++ {
		if occurrences[i]&^dayMask == occurrences[i-1]&^dayMask {
			p.mergeGroups(int(occurrences[i]&dayMask), int(occurrences[i-1]&dayMask))
		}
	}
}

// mergeAdjacent merges the groups of consecutive days that are in pairs.
func (p dayPartition) mergeAdjacent(days []usage.Instant, pairs map[[2]usage.Instant]bool) {
	for i := 1; i < len(days); i++ {
		if pairs[[2]usage.Instant{days[i-1], days[i]}] {
			p.mergeGroups(i-1, i)
		}
	}
}

func (p dayPartition) groupSegments(days []usage.Instant, segments []ledger.Segment) []dayGroup {
	groups := make([]dayGroup, len(days))
	for _, segment := range segments {
		day, _ := slices.BinarySearch(days, segment.Name.Day)
		first, _ := slices.BinarySearch(days, p[day])
		groups[first] = dayGroup{days[first], append(groups[first].segments, segment)}
	}
	return slices.DeleteFunc(groups, func(group dayGroup) bool { return group.segments == nil })
}
