package ledger

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/goccy/go-json"

	"majordomus/internal/parallel"
	"majordomus/usage"
)

// MaxSegmentBytes is the maximum size of a segment in bytes. [Encode] splits a larger day.
const MaxSegmentBytes = 64 << 20

const (
	targetSegmentBytes = 8 << 20
	maxBatchRows       = 5000
)

// File is a segment in memory.
type File struct {
	Name Name
	Task usage.Task
	Data []byte
}

// NewSegments returns files as a Source.
func NewSegments(files []File) Segments {
	segments := make(Segments, len(files))
	for i, f := range files {
		segments[i] = Segment{Name: f.Name, Read: func() ([]byte, error) { return f.Data, nil }}
	}
	return segments
}

type taskDay struct {
	day  usage.Instant
	task usage.Task
}

// Encode writes requests and other events as segments, one for each task and
// day. The bytes do not depend on the order of the input.
func Encode(requests iter.Seq[*usage.Request], events []Event) ([]File, error) {
	days := map[taskDay]*segmentBuilder{}
	getBuilder := func(day taskDay) *segmentBuilder {
		if days[day] == nil {
			days[day] = &segmentBuilder{taskDay: day}
		}
		return days[day]
	}
	for _, batch := range groupBatches(requests) {
		builder := getBuilder(taskDay{batch[0].Time.StartOfDay(), batch[0].Labels.Task})
		builder.batches = append(builder.batches, batch)
	}
	for _, e := range events {
		builder := getBuilder(taskDay{e.Time.StartOfDay(), e.GetTask()})
		builder.events = append(builder.events, e)
	}
	builders := slices.Collect(maps.Values(days))
	written := make([][]File, len(builders))
	err := parallel.For(len(builders), func(i int) (err error) {
		written[i], err = builders[i].encode()
		return err
	})
	if err != nil {
		return nil, err
	}
	files := slices.Concat(written...)
	slices.SortFunc(files, func(a, b File) int { return a.Name.Compare(b.Name) })
	return files, nil
}

// segmentBuilder collects one task's requests and events of one day.
type segmentBuilder struct {
	taskDay
	batches [][]*usage.Request
	events  []Event
}

func (d *segmentBuilder) encode() (files []File, err error) {
	type line struct {
		time usage.Instant
		text []byte
	}
	events := slices.Clip(d.events)
	for _, batch := range d.batches {
		slices.SortFunc(batch, usage.CompareByTime)
		for part := range slices.Chunk(batch, maxBatchRows) {
			events = append(events, buildBatchEvent(part))
		}
	}
	lines := make([]line, len(events))
	for i, event := range events {
		if err := event.validateForWrite(); err != nil {
			return nil, fmt.Errorf("cannot record a %s event of %.60q: %w", event.Kind, event.GetTask(), err)
		}
		lines[i].time = event.Time
		if lines[i].text, err = event.encodeLine(); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(lines, func(a, b line) int { return cmp.Or(cmp.Compare(a.time, b.time), bytes.Compare(a.text, b.text)) })
	lines = slices.CompactFunc(lines, func(a, b line) bool { return bytes.Equal(a.text, b.text) })
	var texts [][]byte
	size := 0
	for i, l := range lines {
		texts = append(texts, l.text)
		size += len(l.text) + 1
		if size >= targetSegmentBytes || i == len(lines)-1 {
			data := bytes.Join(append(texts, nil), []byte("\n"))
			files = append(files, File{Name{d.day, Slug(d.task.Name), Digest(data)}, d.task, data})
			texts = nil
			size = 0
		}
	}
	return files, nil
}

// requestBuffers receive the rows that validateForWrite decodes and discards.
var requestBuffers = sync.Pool{New: func() any { return new([]usage.Request) }}

// validateForWrite rejects what [Decode] would, because a segment is immutable.
func (e *Event) validateForWrite() error {
	if !e.Time.IsPlausible() {
		return errors.New("its timestamp is not between 2000 and 2200")
	}
	err := e.validate()
	if err == nil && e.Kind == KindUsage {
		buffer := requestBuffers.Get().(*[]usage.Request)
		defer requestBuffers.Put(buffer)
		*buffer, err = appendRequests((*buffer)[:0], e)
	}
	return err
}

// Compare orders names by day, slug and digest.
func (n Name) Compare(other Name) int {
	switch {
	case n.Day != other.Day:
		return cmp.Compare(n.Day, other.Day)
	case n.Slug != other.Slug:
		return strings.Compare(n.Slug, other.Slug)
	}
	return strings.Compare(n.Digest, other.Digest)
}

// groupBatches groups requests by day and labels.
func groupBatches(requests iter.Seq[*usage.Request]) [][]*usage.Request {
	type batchID struct {
		day    usage.Instant
		labels usage.Labels
	}
	batches := map[batchID]*[]*usage.Request{}
	var last *usage.Request
	var batch *[]*usage.Request
	for r := range requests {
		// Adjacent requests usually share a batch, and labels are slow to hash.
		if last == nil || r.Labels != last.Labels || r.Time.StartOfDay() != last.Time.StartOfDay() {
			id := batchID{r.Time.StartOfDay(), *r.Labels}
			id.labels.Merged = false // it is not stored
			batch = batches[id]
			if batch == nil {
				batch = new([]*usage.Request)
				batches[id] = batch
			}
		}
		*batch = append(*batch, r)
		last = r
	}
	all := make([][]*usage.Request, 0, len(batches))
	for _, batch := range batches {
		all = append(all, *batch)
	}
	return all
}

// encodeLine returns the event as it is stored. A signed one keeps its bytes.
func (e *Event) encodeLine() ([]byte, error) {
	if e.Signed == nil {
		return json.Marshal(e)
	}
	suffix, err := formatSignatureSuffix(e.Signature)
	return slices.Concat(e.Signed[:len(e.Signed)-1], suffix), err
}

// formatSignatureSuffix returns the bytes that replace a signed line's closing brace.
func formatSignatureSuffix(signature string) ([]byte, error) {
	quoted, err := json.Marshal(signature)
	return slices.Concat([]byte(`,"signature":`), quoted, []byte("}")), err
}

// Sign signs the event's encoded line.
func (e *Event) Sign(sign func(message []byte) (string, error)) error {
	message, err := e.encodeLine()
	if err != nil {
		return err
	}
	e.Signature, err = sign(message)
	if err == nil {
		e.Signed = message
	}
	return err
}
