package usage

import (
	"slices"
	"strconv"
)

// FormPart is one of the model calls whose sum is a [FormSingle], and is priced by its own prompt size.
// The parts replace that request. Their keys come from [NewPartKey].
const FormPart Form = "part"

// NewPartKey returns the key of the part at index of the request with key whole.
func NewPartKey(whole Key, index int) Key { return NewKey("part", whole.String(), strconv.Itoa(index)) }

// replaceByParts returns singles, in which the parts in rows replace the requests that they add up to.
func (s *Set) replaceByParts(rows, singles []*Request) []*Request {
	parts := slices.DeleteFunc(slices.Clone(rows), func(row *Request) bool { return row.Labels.Form != FormPart })
	if len(parts) == 0 {
		return singles
	}
	for _, whole := range singles {
		first := s.Find(NewPartKey(whole.Key, 0))
		if first == nil || whole.Labels == replacedLabels {
			continue
		}
		for i, part := 1, first; part != nil; i, part = i+1, s.Find(NewPartKey(whole.Key, i)) {
			s.copyTasks(part, whole)
		}
		if whole.Cost != nil { // The agent's estimate is not of one part, but the amount billed must be counted once.
			first.Cost = first.Cost.max(&SourceCost{Billed: whole.Cost.Billed})
		}
		whole.Labels = replacedLabels
	}
	return append(slices.DeleteFunc(singles, func(single *Request) bool { return single.Labels == replacedLabels }), parts...)
}
