package ledger

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/goccy/go-json"

	"majordomus/internal/finding"
	"majordomus/usage"
)

// Content is a decoded segment.
type Content struct {
	Requests []usage.Request
	// Events has every event but usage.
	Events []Event
}

// Corruption is the error for a segment or pack that does not match its name or cannot be
// parsed. It never quotes the segment's content.
type Corruption struct {
	// Name has an empty Slug if it is unknown which segments of Pack are affected.
	Name Name
	// Pack is the path of the pack, if that is what is corrupt.
	Pack string
	// Line is zero when the bytes do not match the digest.
	Line   int
	Reason string
	// Merged is true if the base has the segment.
	Merged bool
}

func (c *Corruption) Error() string {
	return finding.FormatLocation(c.GetPath(), c.Line) + ": " + c.Reason
}

// GetPath returns the path of the corrupt file.
func (c *Corruption) GetPath() string { return cmp.Or(c.Pack, c.Name.String()) }

// Describe returns the kind of the corrupt file and the reason, for a message.
func (c *Corruption) Describe() string {
	if c.Pack != "" {
		return "corrupt pack: " + c.Reason
	}
	return "corrupt segment: " + c.Reason
}

// IgnoreCorruption returns err, or nil if it is a [*Corruption].
func IgnoreCorruption(err error) error {
	if _, isCorrupt := errors.AsType[*Corruption](err); isCorrupt {
		return nil
	}
	return err
}

// newUpgradeError reports a value from a newer format. Unlike a Corruption, it stops the command.
func newUpgradeError(what, name string) error {
	return finding.Errorf("the ledger has the %s %.40q, which this version does not support", what, name).WithFix("upgrade majordomus")
}

// Decode parses a segment and verifies it against name. The error is a [*Corruption],
// or a *finding.Error if the segment needs a newer program.
func Decode(name Name, data []byte) (Content, error) {
	if Digest(data) != name.Digest {
		return Content{}, &Corruption{Name: name, Reason: "its content does not match the digest in its name"}
	}
	var content Content
	lineNumber := 0
	for line := range bytes.Lines(NormalizeLineEndings(data)) {
		lineNumber++
		err := content.decodeLine(name, bytes.TrimSuffix(line, []byte("\n")))
		if _, isNewer := errors.AsType[*finding.Error](err); isNewer {
			return Content{}, finding.WithLocation(err, name.String(), lineNumber)
		} else if err != nil {
			return Content{}, &Corruption{Name: name, Line: lineNumber, Reason: err.Error()}
		}
	}
	return content, nil
}

// batchPool reuses batches, because allocating their rows costs more than decoding them.
var batchPool = sync.Pool{New: func() any { return &Batch{} }}

func (c *Content) decodeLine(name Name, line []byte) error {
	batch := batchPool.Get().(*Batch)
	defer batchPool.Put(batch)
	*batch = Batch{Keys: batch.Keys[:0], Rows: batch.Rows[:0]}
	if bytes.Contains(line, []byte("null")) {
		*batch = Batch{} // decoding null would keep the value from a previous line
	}
	e := Event{Usage: batch}
	if json.Unmarshal(line, &e) != nil {
		return explainDecodeError(line)
	}
	if e.Kind != KindUsage || batch.Columns == nil {
		e.Usage = nil
	}
	if err := e.validate(); err != nil {
		return err
	}
	if e.Time.StartOfDay() != name.Day || Slug(e.Task) != name.Slug {
		return errors.New("the event's day or task does not match the segment's name")
	}
	if e.Kind == KindUsage {
		var err error
		c.Requests, err = appendRequests(c.Requests, &e)
		return err
	}
	if e.Signature != "" {
		suffix, err := formatSignatureSuffix(e.Signature)
		before, isLast := bytes.CutSuffix(line, suffix)
		if err != nil || !isLast {
			return errors.New("the signature is not the line's last field")
		}
		e.Signed = slices.Concat(before, []byte("}"))
	}
	if e.Kind == KindObserved {
		e.Observed.SegmentDigest = name.Digest
	}
	c.Events = append(c.Events, e)
	return nil
}

// explainDecodeError distinguishes a newer format, whose fields may have other
// types, from a corrupt line.
func explainDecodeError(line []byte) error {
	var head struct {
		Version int `json:"v"`
		Kind    any `json:"event"`
	}
	if json.Unmarshal(line, &head) == nil {
		kind, _ := head.Kind.(string)
		if err := (&Event{Version: head.Version, Kind: Kind(kind)}).checkSupported(); err != nil {
			return err
		}
	}
	return errors.New("the line is not a ledger event")
}

// inspectSection returns whether the event's kind is known, and whether it has the
// valid section for that kind.
func (e *Event) inspectSection() (isKnown, isValid bool) {
	switch e.Kind {
	case KindUsage:
		return true, e.Usage != nil
	case KindObserved:
		return true, e.Observed != nil
	case KindUnread:
		return true, e.Unread != nil
	case KindBill:
		return true, e.Bill != nil && isAmountInRange(e.Bill.USD) && e.Bill.Until > e.Time
	case TaskStarted:
		return true, e.Start != nil
	case TaskFinished:
		return true, e.Finish != nil
	case ApprovalRequested, ApprovalGranted, ApprovalRejected, ApprovalRevoked,
		ActionDenied, ExecutionStarted, ExecutionCompleted, ExecutionFailed:
		return true, e.Action != nil && e.Action.isInRange()
	}
	return false, false
}

func (a *Action) isInRange() bool {
	for _, count := range a.Counters {
		if !isAmountInRange(count) || count.IsNegative() {
			return false
		}
	}
	return isAmountInRange(a.Cost) && !a.Cost.IsNegative() && a.Tokens >= 0
}

func (e *Event) checkSupported() error {
	switch isKnown, _ := e.inspectSection(); {
	case e.Version < 1 || e.Version == Version && e.Kind == "":
		return errors.New("the line has no format version or no event")
	case e.Version > Version:
		return newUpgradeError("format version", fmt.Sprint(e.Version))
	case !isKnown:
		return newUpgradeError("event", string(e.Kind))
	}
	return nil
}

func (e *Event) validate() error {
	if err := e.checkSupported(); err != nil {
		return err
	}
	if _, isValid := e.inspectSection(); !isValid {
		return errors.New("the event lacks its section, or has an amount out of range")
	}
	if e.Task == "" && e.TaskKind == "" {
		return nil
	}
	if e.TaskKind == "" || usage.ValidateTaskName(e.Task) != nil {
		return errors.New("the event's task has no kind, or an invalid name")
	}
	if !slices.Contains([]usage.TaskKind{usage.IssueTask, usage.KeyTask, usage.BranchTask}, e.TaskKind) {
		return newUpgradeError("kind of task", string(e.TaskKind))
	}
	return nil
}
