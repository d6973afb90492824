package usage

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"iter"
	"math/bits"
	"slices"
)

// Set contains each request once, regardless of the number and order of its copies.
// The zero value is an empty set.
type Set struct {
	// A year's ledger must fit in memory, so requests are stored in blocks that
	// are never reallocated, and slots is an open-addressing hash index of them.
	blocks [][]Request
	count  int
	slots  []slot
	seed   maphash.Seed

	// otherTasks contains the tasks that a request is attributed to in addition to its Labels.Task.
	otherTasks map[Key][]Task
	// needsDeduplication is true if a row whose form is not [FormSingle] was added.
	needsDeduplication bool
	hasGatewayRows     bool
}

const blockLength = 1 << 10

// slot is an index entry. position is the request's index plus one, or 0 in a
// free slot. Storing the key's hash lets a lookup read only the matching request.
type slot struct{ hash, position uint32 }

// Add inserts request or merges it with its existing copy, and reports whether the set changed.
func (s *Set) Add(request Request) bool {
	if 2*s.count >= len(s.slots) {
		s.Grow(1)
	}
	s.hasGatewayRows = s.hasGatewayRows || request.IsGatewayRow()
	entry, hash := s.findSlot(request.Key)
	if entry.position != 0 {
		return s.mergeCopy(s.getRequest(entry), request)
	}
	if s.count%blockLength == 0 {
		// The first block starts with no capacity, because most sets are small.
		s.blocks = append(s.blocks, make([]Request, 0, min(s.count, blockLength)))
	}
	last := &s.blocks[len(s.blocks)-1]
	*last = append(*last, request)
	s.count++
	*entry = slot{hash, uint32(s.count)}
	s.needsDeduplication = s.needsDeduplication || request.Labels.Form != FormSingle
	return true
}

// Reset removes all requests and keeps the index's capacity.
func (s *Set) Reset() {
	clear(s.slots)
	*s = Set{slots: s.slots, seed: s.seed}
}

// Find returns the request with key, or nil. The pointer is valid until the next Add.
func (s *Set) Find(key Key) *Request {
	if s.count == 0 {
		return nil
	}
	entry, _ := s.findSlot(key)
	if entry.position == 0 {
		return nil
	}
	return s.getRequest(entry)
}

// IsEmpty reports whether no request was added.
func (s *Set) IsEmpty() bool { return s.count == 0 }

// IsCounted reports whether the set has a row with key that no other row has replaced.
func (s *Set) IsCounted(key Key) bool {
	request := s.Find(key)
	return request != nil && request.Labels != replacedLabels
}

// All yields the requests that have not been replaced, in insertion order.
func (s *Set) All() iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		for _, block := range s.blocks {
			for i := range block {
				if block[i].Labels != replacedLabels && !yield(&block[i]) {
					return
				}
			}
		}
	}
}

// Where yields the requests that satisfy predicate.
func (s *Set) Where(predicate func(*Request) bool) iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		for request := range s.All() {
			if predicate(request) && !yield(request) {
				return
			}
		}
	}
}

// ListOtherTasks returns the tasks that request is attributed to in addition to its
// Labels.Task. Such a request counts against each task, and once in totals.
func (s *Set) ListOtherTasks(request *Request) []Task {
	if len(s.otherTasks) == 0 {
		return nil
	}
	return s.otherTasks[request.Key]
}

// IsAttributedTo reports whether request is attributed to the task named taskName.
func (s *Set) IsAttributedTo(taskName string, request *Request) bool {
	return request.Labels.Task.Name == taskName || slices.ContainsFunc(s.ListOtherTasks(request), func(t Task) bool { return t.Name == taskName })
}

func (s *Set) getRequest(entry *slot) *Request {
	index := entry.position - 1
	return &s.blocks[index/blockLength][index%blockLength]
}

// findSlot returns the slot that contains key, or else the free slot for it, and the key's hash.
func (s *Set) findSlot(key Key) (*slot, uint32) {
	hash := uint32(maphash.Bytes(s.seed, key[:]))
	mask := uint32(len(s.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		if entry := &s.slots[i]; entry.position == 0 || entry.hash == hash && s.getRequest(entry).Key == key {
			return entry, hash
		}
	}
}

// Grow enlarges the index, if necessary, to have room for count more requests.
func (s *Set) Grow(count int) {
	oldSlots := s.slots
	if 2*(s.count+count) <= len(oldSlots) {
		return
	}
	slotCount := max(64, 1<<bits.Len(uint(2*(s.count+count)-1)))
	if oldSlots == nil {
		s.seed = maphash.MakeSeed()
	}
	s.slots = make([]slot, slotCount)
	mask := uint32(len(s.slots) - 1)
	for _, entry := range oldSlots {
		if entry.position == 0 {
			continue
		}
		i := entry.hash & mask
		for s.slots[i].position != 0 {
			i = (i + 1) & mask
		}
		s.slots[i] = entry
	}
}

// mergeCopy gives stored the earlier time and the larger counts of both copies, and reports whether the set changed.
func (s *Set) mergeCopy(stored *Request, other Request) bool {
	before := *stored
	stored.Time = min(stored.Time, other.Time)
	stored.Tokens = dropGrossInput(stored, &other).Max(dropGrossInput(&other, stored))
	stored.WebSearches = max(stored.WebSearches, other.WebSearches)
	stored.Cost = stored.Cost.max(other.Cost)
	if stored.Labels == other.Labels {
		return *stored != before
	}
	if labels := stored.Labels.merge(other.Labels); labels != *stored.Labels {
		stored.Labels = &labels
	}
	taskAdded := s.addTask(stored, other.Labels.Task, other.Labels.Via)
	isChanged := taskAdded || *stored != before
	// A copy with another origin or thread has no new usage, so this is not reported as a change.
	origin := stored.Labels.Merge(other.Labels.Origin)
	thread := MergeThreads(stored.Labels.Thread, other.Labels.Thread)
	if origin != stored.Labels.Origin || thread != stored.Labels.Thread {
		stored.Labels = new(*stored.Labels)
		stored.Labels.Origin = origin
		stored.Labels.Thread = thread
	}
	return isChanged
}

// dropGrossInput returns the tokens of request, without Input if it is unfinished and other splits the same prompt by cache use.
func dropGrossInput(request, other *Request) Tokens {
	tokens := request.Tokens
	if request.Labels.LowerBound && tokens.IsGrossCopyOf(other.Tokens) && other.Tokens.Prompt() >= tokens.Input {
		tokens.Input = 0
	}
	return tokens
}

// addTask attributes request to task too, and reports whether that is new. The zero task is ignored.
func (s *Set) addTask(request *Request, task Task, via AttributionMethod) bool {
	switch {
	case task.Name == "" || s.IsAttributedTo(task.Name, request):
		return false
	case request.Labels.Task.Name == "":
		request.Labels = new(*request.Labels)
		request.Labels.Task = task
		request.Labels.Via = via
	case s.otherTasks == nil:
		s.otherTasks = map[Key][]Task{request.Key: {task}}
	default:
		s.otherTasks[request.Key] = append(s.otherTasks[request.Key], task)
	}
	return true
}

// copyTasks attributes request to the tasks of source too.
func (s *Set) copyTasks(request, source *Request) {
	s.addTask(request, source.Labels.Task, source.Labels.Via)
	for _, task := range s.ListOtherTasks(source) {
		s.addTask(request, task, "")
	}
}

// replacedLabels is the sentinel Labels value of a row whose usage another row counts.
var replacedLabels = &Labels{}

// Deduplicate resolves rows that describe the same usage under different keys, by
// the rules of [Set.MatchGatewayRows] and [Form]. Call it once, after the last Add.
func (s *Set) Deduplicate() {
	if s.hasGatewayRows {
		s.hasGatewayRows = false
		s.replaceGatewayRows()
	}
	if !s.needsDeduplication {
		return
	}
	s.needsDeduplication = false
	type sessionID struct{ agent, session string }
	echoesAndTotals := map[sessionID][]*Request{}
	for row := range s.Where(func(r *Request) bool { return r.Labels.Form != FormSingle && r.Labels.Session != "" }) {
		id := sessionID{row.Labels.Agent, row.Labels.Session}
		echoesAndTotals[id] = append(echoesAndTotals[id], row)
	}
	singles := map[sessionID][]*Request{}
	for row := range s.Where(func(r *Request) bool { return r.Labels.Form == FormSingle }) {
		for _, name := range slices.Compact([]string{row.Labels.Session, row.Labels.Thread}) {
			if id := (sessionID{row.Labels.Agent, name}); echoesAndTotals[id] != nil {
				singles[id] = append(singles[id], row)
			}
		}
	}
	for id, rows := range echoesAndTotals {
		slices.SortFunc(rows, CompareByTime)
		slices.SortFunc(singles[id], CompareByTime)
		s.replacePartialTurns(rows, singles[id])
		unmatchedEchoes := s.replaceEchoes(rows, singles[id])
		reduceTotals(rows, append(unmatchedEchoes, s.replaceByParts(rows, singles[id])...))
	}
}

// CompareByTime orders requests by time, then by key.
func CompareByTime(a, b *Request) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), bytes.Compare(a.Key[:], b.Key[:]))
}

// replaceEchoes matches the echoes in rows one to one with singles that have equal token counts.
func (s *Set) replaceEchoes(rows, singles []*Request) (unmatched []*Request) {
	singlesByTokens := map[Tokens][]*Request{}
	for _, single := range singles {
		singlesByTokens[single.Tokens] = append(singlesByTokens[single.Tokens], single)
	}
	for _, echo := range rows {
		if echo.Labels.Form != FormEcho {
			continue
		}
		candidates := singlesByTokens[echo.Tokens]
		if len(candidates) == 0 {
			unmatched = append(unmatched, echo)
			continue
		}
		match := candidates[0]
		singlesByTokens[echo.Tokens] = candidates[1:]
		s.copyTasks(match, echo)
		match.Cost = match.Cost.max(echo.Cost)
		echo.Labels = replacedLabels
	}
	return unmatched
}

// reduceTotals subtracts the session's individual requests from each total in rows.
func reduceTotals(rows, requests []*Request) {
	if len(requests) == 0 {
		return
	}
	tokensByModel := map[string]Tokens{}
	searchesByModel := map[string]uint32{}
	for _, request := range requests {
		tokensByModel[request.Labels.Model] = tokensByModel[request.Labels.Model].Plus(request.Tokens)
		searchesByModel[request.Labels.Model] += request.WebSearches
	}
	for _, total := range rows {
		switch model := total.Labels.Model; total.Labels.Form {
		case FormSessionTotal:
			total.Labels = replacedLabels
		case FormRunTotal:
			excess := total.Tokens.Minus(tokensByModel[model])
			if excess != total.Tokens {
				total.Cost = nil // The cost applied to the unreduced total.
			}
			tokensByModel[model] = tokensByModel[model].Minus(total.Tokens)
			total.Tokens = excess
			sharedSearches := min(total.WebSearches, searchesByModel[model])
			searchesByModel[model] -= sharedSearches
			total.WebSearches -= sharedSearches
			if excess == (Tokens{}) && total.WebSearches == 0 {
				total.Labels = replacedLabels
			}
		}
	}
}
