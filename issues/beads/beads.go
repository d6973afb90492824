// Package beads parses beads plans, which store one JSON record per line.
package beads

import (
	"bytes"
	"cmp"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-json"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/issues"
)

// Path is the location of the beads export, relative to the repository root, and ExportCommand writes it.
const (
	Path          = ".beads/issues.jsonl"
	ExportCommand = "bd export -o " + Path
)

// HasWorkspace reports whether beads is set up in fsys, the repository root. By default it writes no export.
func HasWorkspace(fsys fs.FS) bool {
	return slices.ContainsFunc([]string{".beads/config.yaml", ".beads/metadata.json"}, func(name string) bool {
		_, err := fs.Stat(fsys, name)
		return err == nil
	})
}

type exportRecord struct {
	Kind        string          `json:"_type"` // set for records other than issues, such as memories
	ID          string          `json:"id"`
	Title       string          `json:"title"`
	Description string          `json:"description"`
	Criteria    string          `json:"acceptance_criteria"`
	Status      string          `json:"status"`
	IssueType   string          `json:"issue_type"`
	Priority    json.RawMessage `json:"priority"`
	Assignee    string          `json:"assignee"`
	Labels      []string        `json:"labels"`
	CreatedAt   string          `json:"created_at"`
	UpdatedAt   string          `json:"updated_at"`
	DeferUntil  time.Time       `json:"defer_until"`
	IsEphemeral bool            `json:"ephemeral"`
	IsPinned    bool            `json:"pinned"`
	Edges       []edge          `json:"dependencies"`
}

type edge struct {
	TargetID string `json:"depends_on_id"`
	Type     string `json:"type"`
	// Metadata is a JSON object, or a string that contains one.
	Metadata json.RawMessage `json:"metadata"`
}

// Parse parses the export. An invalid line yields a finding, and also a broken issue if its ID was decoded.
func Parse(data []byte) *issues.File {
	file := &issues.File{}
	reportInvalid := func(id string, line int, message string) {
		err := &finding.Error{Path: Path, Line: line, Message: message, Fix: "regenerate the file with " + ExportCommand}
		file.Findings = append(file.Findings, err.ToFinding(finding.Fail, issues.Schema, cmp.Or(id, Path)))
		if id != "" {
			file.Issues = append(file.Issues, &issues.Issue{Record: issues.NewBrokenRecord(issues.Beads, id, err)})
		}
	}
	data, err := parse.DecodeText(data)
	if err != nil {
		reportInvalid("", 1, err.Error())
	}
	const maxFindings = 1000
	var nodes []*node
	lineNumber := 0
	for line := range bytes.Lines(data) {
		lineNumber++
		if len(file.Findings) > maxFindings+len(file.Issues) {
			reportInvalid("", lineNumber, "too many invalid lines; the rest of the file is skipped")
			break
		}
		line = bytes.TrimSpace(line)
		var record exportRecord
		err := json.Unmarshal(line, &record)
		switch {
		case len(line) == 0:
		case err != nil:
			reportInvalid(record.ID, lineNumber, "the line is not a beads record in JSON")
		case record.Kind != "" && record.Kind != "issue":
		case record.ID == "":
			reportInvalid("", lineNumber, "the record has no id")
		default:
			issue := record.buildIssue(lineNumber)
			nodes = append(nodes, &node{exportRecord: record, issue: issue})
			file.Issues = append(file.Issues, issue)
			file.Findings = append(file.Findings, issue.SetProfileFromLabels(record.Labels)...)
		}
	}
	setBlockers(nodes, file.Issues)
	return file
}

func (r exportRecord) buildIssue(line int) *issues.Issue {
	issue := &issues.Issue{
		ID: r.ID, Title: r.Title, CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt,
		Format: issues.Beads, Path: Path, Lines: issues.Lines{ID: line},
		Objective: r.Description, Owner: r.Assignee, ExternalStatusName: r.Status,
	}
	if priority := strings.Trim(string(r.Priority), `"pP`); priority != "" && priority != "null" {
		issue.Priority = "p" + priority
	}
	if r.Criteria != "" {
		issue.AcceptanceCriteria = []string{r.Criteria}
	}
	switch strings.ToLower(r.Status) {
	case "", "open":
	case "closed":
		issue.ExternalStatus = issues.StatusDone
	case "tombstone":
		issue.Cancelled = true
	case "blocked", "deferred", "pinned":
		issue.ExternalStatus = issues.StatusBlocked
	default:
		issue.ExternalStatus = issues.StatusActive
	}
	for _, edge := range r.Edges {
		// An "external:" dependency refers to another project, not to an ID in this plan.
		if (edge.Type == "blocks" || edge.Type == "conditional-blocks") && !strings.HasPrefix(edge.TargetID, "external:") {
			issue.DependsOn = append(issue.DependsOn, edge.TargetID)
		}
	}
	return issue
}
