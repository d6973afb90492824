package ingest

import (
	"iter"
	"slices"

	"majordomus/ledger"
	"majordomus/usage"
)

// mergePending makes pending whatever entries add to the recorded usage.
// Copies of a request have the same timestamp, so it reads only the days of entries. It clears entries.
func (in *Ingester) mergePending(entries []entry, from origin) error {
	if len(entries) == 0 {
		return nil
	}
	days := map[usage.Instant]bool{}
	period := ledger.Filter{From: entries[0].Time}
	for _, entry := range entries {
		days[entry.Time.StartOfDay()] = true
		period.From = min(period.From, entry.Time)
		period.To = max(period.To, entry.Time)
	}
	recorded, err := ledger.ReadSource(FilterDays(in.workspace.getRecorded(), days), period)
	if err != nil {
		return err
	}
	return in.workspace.rewritePending(func(file ledger.File) bool { return days[file.Name.Day] }, func(pending *usage.Set) {
		defer clear(entries) // lets the garbage collector free the records while pending is encoded
		pending.Grow(len(entries))
		var previous usage.Request
		for _, entry := range sortOriginalsFirst(entries) {
			request := entry.Request
			if entry.HasLocalID {
				request.Key = qualifyLocalKey(&request, &recorded.Requests, pending)
			}
			isNew := mergeRequest(&recorded.Requests, pending, &request, entry, from.keepsClaims)
			if entry.isGitClaim && request.Labels.Task.Name != from.task.Name {
				in.Summary.addSharedSession(request.Labels.Task.Name, request.Labels.Session)
			}
			if !isNew && !entry.isReattributed {
				in.Summary.DuplicateCount++
			}
			if request.Labels != previous.Labels || request.Time.StartOfDay() != previous.Time.StartOfDay() {
				previous = request
				in.Summary.addUsage(request.Labels.Task, request.Time)
			}
		}
	})
}

// sortOriginalsFirst moves the copies that a forked session replays to the end, so that the originals take precedence.
func sortOriginalsFirst(entries []entry) []entry {
	var copies []entry
	originals := slices.DeleteFunc(entries, func(entry entry) bool {
		if entry.Replayed {
			copies = append(copies, entry)
		}
		return entry.Replayed
	})
	return append(originals, copies...)
}

// mergeRequest adds request to pending if it has new information, and sets its labels to the resulting task.
// A recorded task is final, and only a declared task or the branch that the work moved to is added to it.
// A pending task is replaced on better evidence, except by a declared task if keepsClaims is set.
func mergeRequest(recorded, pending *usage.Set, request *usage.Request, source entry, keepsClaims bool) (isNew bool) {
	if existing := recorded.Find(request.Key); existing != nil {
		if getConfidence(request.Labels) < confidenceDeclared && existing.Labels.Task.Name != "" && !source.isMoved {
			request.Labels = withTask(request.Labels, existing.Labels)
		}
		isNew = recorded.Add(*request)
		if !isNew {
			return false
		}
	}
	existing := pending.Find(request.Key)
	// A session may copy another's message without marking it. The earliest copy is the original.
	if existing != nil && !source.Replayed && request.Time < existing.Time && request.Labels.Session != "" && request.Labels.Session != existing.Labels.Session {
		existing.Labels = new(*existing.Labels)
		existing.Labels.Session = request.Labels.Session
		existing.Labels.Thread = request.Labels.Thread
	}
	if existing != nil && existing.Labels.Task != request.Labels.Task {
		newConfidence := getConfidence(request.Labels)
		oldConfidence := getConfidence(existing.Labels)
		switch {
		case newConfidence == confidenceDeclared && (oldConfidence == confidenceDeclared || keepsClaims):
		case newConfidence > oldConfidence || newConfidence == oldConfidence && !source.Replayed && request.Time <= existing.Time:
			existing.Labels = withTask(existing.Labels, request.Labels)
			pending.Add(*request)
			return true
		default:
			request.Labels = withTask(request.Labels, existing.Labels)
		}
	}
	return pending.Add(*request)
}

// confidence ranks the evidence for the task of a request.
type confidence int

const (
	confidenceNone     confidence = iota
	confidenceClient              // the branch that the agent logged
	confidenceGit                 // the reflog or a binding
	confidenceDeclared            // stated by the user
)

func getConfidence(labels *usage.Labels) confidence {
	switch {
	case labels.Task.Name == "":
		return confidenceNone
	case labels.Via == usage.ViaClient:
		return confidenceClient
	case labels.Via == usage.ViaDeclared || labels.Via == usage.ViaAssigned:
		return confidenceDeclared
	}
	return confidenceGit
}

// withTask returns labels with the task and attribution step of source. It does not modify labels.
func withTask(labels, source *usage.Labels) *usage.Labels {
	if labels.Task == source.Task {
		return labels
	}
	updated := *labels
	updated.Task = source.Task
	updated.Via = source.Via
	return &updated
}

// iterateClaims yields each request of set once for every task that claims it.
func iterateClaims(set *usage.Set) iter.Seq[*usage.Request] {
	return func(yield func(*usage.Request) bool) {
		for request := range set.All() {
			if !yield(request) {
				return
			}
			for _, task := range set.ListOtherTasks(request) {
				claim := *request
				claim.Labels = withTask(request.Labels, &usage.Labels{Task: task, Via: usage.ViaDeclared})
				if !yield(&claim) {
					return
				}
			}
		}
	}
}

// relabelRequests replaces the labels of each batch in set with a copy that update has modified.
func relabelRequests(set *usage.Set, update func(*usage.Labels)) {
	var original, updated *usage.Labels
	for request := range set.All() {
		if request.Labels != original {
			original = request.Labels
			updated = new(*original)
			update(updated)
		}
		request.Labels = updated
	}
}
