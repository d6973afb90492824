package index

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/economics/prices"
	"majordomus/ledger"
	"majordomus/usage"
)

// CellDuration divides every time zone's offset, so no cell spans two local days.
const CellDuration usage.Instant = 15 * 60 * 1000

// content is the usage and events of one day.
type content struct {
	Labels []usage.Labels
	// Samples has one request for each rate. Pricing it again yields the rate.
	Samples, Rows []row
	Cells         []cell
	Events        []ledger.Event
	Corruptions   []*ledger.Corruption
}

// row is a request, with an index in place of its labels.
type row struct {
	Request     usage.Request
	LabelsIndex int
}

// cell is the stored form of an [economics.Cell].
type cell struct {
	LabelsIndex int
	// SampleNumber is the index in Samples plus one, or zero if there is no rate.
	SampleNumber int
	RequestCount int
	First, Last  usage.Instant
	Tokens       usage.Tokens
	WebSearches  uint32
	Quoted       *usage.SourceCost
}

func (c *content) buildRequest(r row) *usage.Request {
	r.Request.Labels = &c.Labels[r.LabelsIndex]
	return &r.Request
}

func (c *content) visitCells(query Query, visit Visitor) {
	rates := make([]*prices.Rate, len(c.Samples)+1)
	for i, sample := range c.Samples {
		rates[i+1] = economics.Cell{Request: c.buildRequest(sample)}.FindRate(query.Prices)
	}
	for _, stored := range c.Cells {
		if query.Contains(stored.First) {
			visit(economics.Cell{
				Request: &usage.Request{
					Time: stored.Last, Tokens: stored.Tokens, WebSearches: stored.WebSearches, Cost: stored.Quoted, Labels: &c.Labels[stored.LabelsIndex],
				},
				Group: &economics.Group{RequestCount: stored.RequestCount, First: stored.First, Rate: rates[stored.SampleNumber]},
			}, nil)
		}
	}
}

// rowSelector selects the requests of a day that stay as rows.
type rowSelector struct {
	// Keys and Sessions are sorted hashes.
	Keys, Sessions []uint64
	// Slots are the quarters of an hour in which a query's period starts or ends.
	Slots []usage.Instant
	// SelectsAll is true if gateway rows may repeat any request of the day.
	SelectsAll bool
}

func (s rowSelector) isEmpty() bool {
	return !s.SelectsAll && len(s.Keys)+len(s.Sessions)+len(s.Slots) == 0
}

func containsSorted(hashes []uint64, value uint64) bool {
	_, found := slices.BinarySearch(hashes, value)
	return found
}

func hashKey(key usage.Key) uint64 { return binary.BigEndian.Uint64(key[:]) }

type cellKey struct {
	labelsIndex               int
	slot                      usage.Instant
	rate                      *prices.Rate
	hasAgentUSD, hasBilledUSD bool
}

// builder sums the requests of one day.
type builder struct {
	dayHashes
	content       *content
	prices        *prices.List
	exact         rowSelector
	labelsIndexes map[usage.Labels]int
	sampleNumbers map[*prices.Rate]int
	cellIndexes   map[cellKey]int
	// lastKey is that of the cell at lastIndex. Adjacent requests usually share a cell.
	lastKey   cellKey
	lastIndex int
}

func (l *loader) buildDay(d *day) error {
	b := &builder{
		content: &content{}, prices: l.query.Prices, exact: d.Exact,
		labelsIndexes: map[usage.Labels]int{}, sampleNumbers: map[*prices.Rate]int{}, cellIndexes: map[cellKey]int{},
	}
	segments, err := l.listSegments(d)
	if err != nil {
		return err
	}
	for _, segment := range segments {
		decoded, err := segment.Decode()
		if corruption, isCorrupt := errors.AsType[*ledger.Corruption](err); isCorrupt {
			b.content.Corruptions = append(b.content.Corruptions, corruption)
		} else if err != nil {
			return err
		}
		l.pricesLock.Lock()
		b.addRequests(decoded.Requests)
		l.pricesLock.Unlock()
		b.content.Events = append(b.content.Events, decoded.Events...)
	}
	b.content.Events = dropCoveredObservations(b.content.Events)
	b.Keys = slices.Clone(b.Keys) // drops the spare capacity, because every day's keys are in memory at once
	slices.Sort(b.Keys)
	slices.Sort(b.Sessions)
	b.Sessions = slices.Clone(slices.Compact(b.Sessions))
	slices.SortStableFunc(b.content.Cells, func(x, y cell) int {
		return cmp.Or(cmp.Compare(x.LabelsIndex, y.LabelsIndex), cmp.Compare(x.SampleNumber, y.SampleNumber))
	})
	b.HasReferences = slices.ContainsFunc(b.content.Events, func(e ledger.Event) bool {
		return e.Kind == ledger.ApprovalGranted || e.Kind == ledger.KindUnread
	})
	d.hashes = b.dayHashes
	d.content = b.content
	d.isValid = len(b.content.Corruptions) == 0
	return nil
}

// dropCoveredObservations keeps only the latest of the merged observations that differ in nothing but their end.
// Each commit adds one, so they would otherwise be most of the index.
func dropCoveredObservations(events []ledger.Event) []ledger.Event {
	type observationKey struct {
		task           usage.Task
		origin         usage.Origin
		source, branch string
		from           usage.Instant
		hasRetention   bool
	}
	indexes := map[observationKey]int{}
	kept := events[:0]
	for _, e := range events {
		if e.Kind == ledger.KindObserved && e.Merged && len(e.Observed.Agents) == 0 {
			key := observationKey{e.GetTask(), e.Origin, e.Observed.Source, e.Observed.Branch, e.Observed.From, e.Observed.Retention}
			if i, found := indexes[key]; found {
				kept[i].Time = max(kept[i].Time, e.Time)
				continue
			}
			indexes[key] = len(kept)
		}
		kept = append(kept, e)
	}
	return slices.Clone(kept)
}

func (b *builder) addRequests(requests []usage.Request) {
	b.Keys = slices.Grow(b.Keys, len(requests))
	var batch *usage.Labels
	var labelsIndex int
	var isExactSession bool
	for i := range requests {
		r := &requests[i]
		if r.Labels != batch {
			batch = r.Labels
			labelsIndex, isExactSession = b.addLabels(batch)
		}
		key := hashKey(r.Key)
		b.Keys = append(b.Keys, key)
		if r.IsGatewayRow() {
			b.addGatewayDays(r.Time.ListMatchDays())
		}
		if isExactSession || b.exact.SelectsAll || containsSorted(b.exact.Keys, key) || slices.Contains(b.exact.Slots, r.Time/CellDuration) {
			b.content.Rows = append(b.content.Rows, newRow(r, labelsIndex))
		} else {
			b.addToCell(r, labelsIndex)
		}
	}
}

func (b *builder) addGatewayDays(days []usage.Instant) {
	for _, day := range days {
		if !slices.Contains(b.GatewayDays, day) {
			b.GatewayDays = append(b.GatewayDays, day)
		}
	}
}

func (b *builder) addLabels(labels *usage.Labels) (labelsIndex int, isExactSession bool) {
	labelsIndex, found := b.labelsIndexes[*labels]
	if !found {
		labelsIndex = len(b.content.Labels)
		b.labelsIndexes[*labels] = labelsIndex
		b.content.Labels = append(b.content.Labels, *labels)
	}
	for _, id := range [...]string{labels.Session, labels.Thread} {
		if id == "" {
			continue
		}
		session := hashKey(usage.NewKey(labels.Agent, id))
		b.Sessions = append(b.Sessions, session)
		if labels.Form != usage.FormSingle && id == labels.Session {
			b.IndirectSessions = append(b.IndirectSessions, session)
		}
		isExactSession = isExactSession || containsSorted(b.exact.Sessions, session)
	}
	return labelsIndex, isExactSession
}

func newRow(r *usage.Request, labelsIndex int) row {
	stored := row{Request: *r, LabelsIndex: labelsIndex}
	stored.Request.Labels = nil
	return stored
}

func (b *builder) addToCell(r *usage.Request, labelsIndex int) {
	key := cellKey{
		labelsIndex: labelsIndex, slot: r.Time / CellDuration, rate: economics.Cell{Request: r}.FindRate(b.prices),
		hasAgentUSD: r.Cost != nil && r.Cost.AgentEstimate.Valid, hasBilledUSD: r.Cost != nil && r.Cost.Billed.Valid,
	}
	found := key == b.lastKey
	if !found {
		b.lastKey = key
		b.lastIndex, found = b.cellIndexes[key]
	}
	if !found || b.content.Cells[b.lastIndex].WebSearches > math.MaxUint32-r.WebSearches {
		if key.rate != nil && b.sampleNumbers[key.rate] == 0 {
			b.content.Samples = append(b.content.Samples, newRow(r, labelsIndex))
			b.sampleNumbers[key.rate] = len(b.content.Samples)
		}
		b.lastIndex = len(b.content.Cells)
		b.cellIndexes[key] = b.lastIndex
		b.content.Cells = append(b.content.Cells, cell{LabelsIndex: labelsIndex, SampleNumber: b.sampleNumbers[key.rate], First: r.Time})
	}
	sum := &b.content.Cells[b.lastIndex]
	sum.RequestCount++
	sum.First = min(sum.First, r.Time)
	sum.Last = max(sum.Last, r.Time)
	sum.Tokens.Add(&r.Tokens)
	sum.WebSearches += r.WebSearches
	if r.Cost != nil {
		sum.Quoted = cmp.Or(sum.Quoted, &usage.SourceCost{})
		addDollars(&sum.Quoted.AgentEstimate, r.Cost.AgentEstimate)
		addDollars(&sum.Quoted.Billed, r.Cost.Billed)
	}
}

func addDollars(sum *decimal.NullDecimal, amount decimal.NullDecimal) {
	if amount.Valid {
		*sum = decimal.NewNullDecimal(sum.Decimal.Add(amount.Decimal))
	}
}
