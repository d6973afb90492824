// Package backlog parses Backlog.md plans, which store each task and milestone
// as a Markdown file with YAML front matter.
package backlog

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/issues"
)

// The subdirectories of the plan directory that contain records.
const (
	TasksDir      = "tasks"
	CompletedDir  = "completed"
	MilestonesDir = "milestones"
)

var fileNamePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\pL[\pL\d_-]*?-\d+(?:\.\d+)*)(?:[ _-].*)?\.md$`)
})

// mentionPattern matches lines such as "assignee: @ana", which Backlog.md accepts although they are invalid YAML.
var mentionPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(?:assignee|reporter):.*@.*$|^[ \t]*- +@[^\r\n]*`)
})

// ParseID returns the ID at the start of the base name of filePath, or "" if the
// file is not a record. Task IDs are upper case, as Backlog.md displays them.
func ParseID(filePath string) string {
	match := fileNamePattern().FindStringSubmatch(path.Base(filePath))
	switch {
	case match == nil:
		return ""
	case isInDir(filePath, MilestonesDir):
		return match[1]
	}
	return strings.ToUpper(match[1])
}

func isInDir(filePath, dirName string) bool { return path.Base(path.Dir(filePath)) == dirName }

// ParseFile parses one task or milestone. If data is invalid, the record has the ID from filePath.
func (c Config) ParseFile(filePath string, data []byte) *issues.File {
	file := &issues.File{}
	fileID := ParseID(filePath)
	root, body, err := parseFrontMatter(data)
	record := issues.Record{
		ID: cmp.Or(getString(root, "id"), fileID), Title: getString(root, "title"), Format: issues.Backlog, Path: filePath,
		Lines: issues.Lines{ID: max(issues.FindKeyLine(root, "id"), 1), Milestone: issues.FindKeyLine(root, "milestone")},
	}
	if err != nil {
		record = issues.NewBrokenRecord(issues.Backlog, fileID, finding.WithLocation(err, filePath, 1))
		file.Findings = append(file.Findings, record.ParseError.ToFinding(finding.Fail, issues.Schema, record.ID))
	}
	description, criteria := parseBody(body)
	if isInDir(filePath, MilestonesDir) {
		order, _ := strconv.Atoi(record.ID[strings.LastIndexByte(record.ID, '-')+1:]) // milestones without a number sort by ID
		file.Milestones = []*issues.Milestone{{Record: record, Order: order, Outcome: description}}
		return file
	}
	issue := c.buildIssue(record, root)
	issue.Objective = description
	issue.AcceptanceCriteria = criteria
	if issue.ID != fileID {
		file.Findings = append(file.Findings, finding.Finding{
			Level: finding.Warn, Code: issues.Schema, Subject: issue.ID, Path: filePath, Line: issue.Lines.ID,
			Message: fmt.Sprintf("the id is %.60q, but the file name implies %q", issue.ID, fileID),
			Fix:     "rename the file to begin with the id",
		})
	}
	file.Issues = []*issues.Issue{issue}
	file.Findings = append(file.Findings, issue.SetProfileFromLabels(listStrings(root, "labels"))...)
	return file
}

func (c Config) buildIssue(record issues.Record, root *yaml.Node) *issues.Issue {
	issue := &issues.Issue{Record: record, Milestone: getString(root, "milestone"), ExternalStatusName: getString(root, "status")}
	issue.ID = c.expandTaskID(record.ID)
	issue.Priority = getString(root, "priority")
	issue.CreatedAt = getString(root, "created_date")
	issue.UpdatedAt = getString(root, "updated_date")
	issue.ExternalStatus = c.convertStatus(issue.ExternalStatusName)
	if isInDir(record.Path, CompletedDir) {
		issue.ExternalStatus = issues.StatusDone
	}
	for _, item := range listItems(root, "dependencies") {
		issue.DependsOn = append(issue.DependsOn, c.expandTaskID(item.Value))
		issue.Lines.DependsOn = append(issue.Lines.DependsOn, item.Line)
	}
	return issue
}

// parseFrontMatter parses the YAML between the first two "---" lines of data, and returns the text after them. Line numbers are relative to data.
func parseFrontMatter(data []byte) (root *yaml.Node, body string, err error) {
	data, err = parse.DecodeText(data)
	if err != nil {
		return nil, "", err
	}
	offset := 0
	isOpen := false
	for line := range bytes.Lines(data) {
		isDelimiter := string(bytes.TrimRight(line, " \t\r\n")) == "---"
		if isDelimiter && isOpen {
			frontMatter := data[:offset]
			if bytes.ContainsRune(frontMatter, '@') {
				frontMatter = mentionPattern().ReplaceAll(frontMatter, nil)
			}
			root, err := parse.YAML(frontMatter)
			if err == nil && root.Kind != yaml.MappingNode {
				break
			}
			return root, string(data[offset+len(line):]), err
		}
		isOpen = isOpen || isDelimiter
		if !isOpen && len(bytes.TrimSpace(line)) > 0 {
			break
		}
		offset += len(line)
	}
	return nil, "", finding.Errorf("the file does not begin with front matter").WithFix(`put id, title and status between two lines of "---"`)
}

// listItems returns the non-blank items under key as scalars. The value may be a list or one item.
func listItems(root *yaml.Node, key string) (items []*yaml.Node) {
	_, value := parse.FindField(root, key)
	if value == nil {
		return nil
	}
	nodes := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		nodes = value.Content
	}
	for _, item := range nodes {
		if text := formatItem(item); strings.TrimSpace(text) != "" {
			items = append(items, &yaml.Node{Value: text, Line: item.Line})
		}
	}
	return items
}

// formatItem returns the text of a scalar, or of a label such as "- profile: routine". Any other
// collection gets a text that matches no ID, so that as a dependency it is reported and blocks.
func formatItem(item *yaml.Node) string {
	switch {
	case item.Tag == "!!null":
		return ""
	case len(item.Content) == 0:
		return item.Value
	case item.Kind == yaml.MappingNode && len(item.Content) == 2:
		return formatItem(item.Content[0]) + ":" + formatItem(item.Content[1])
	}
	var texts []string
	for _, child := range item.Content {
		texts = append(texts, formatItem(child))
	}
	return "{" + strings.Join(texts, " ") + "}"
}

func listStrings(root *yaml.Node, key string) (values []string) {
	for _, item := range listItems(root, key) {
		values = append(values, strings.TrimSpace(item.Value))
	}
	return values
}

func getString(root *yaml.Node, key string) string { return strings.Join(listStrings(root, key), ", ") }
