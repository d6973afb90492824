package issues

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/policy"
	"majordomus/schemas"
)

// maxKeys limits the keys in one mapping, because decoding time is quadratic in their number. A record has about 40.
const maxKeys = 200

// ParseIssue parses a native issue. Even if data is invalid, the result contains one issue whose ID is the stem of path.
func ParseIssue(path string, data []byte) *File {
	issue := &Issue{}
	root, errs := decodeRecord("issue", path, data, issue)
	if issue.IsBroken {
		return &File{Issues: []*Issue{issue}, Findings: issue.newSchemaFindings(errs...)}
	}
	errs = append(errs, checkBudget(root)...)
	issue.ParseError = findLimitError(path, root, errs)
	return &File{Issues: []*Issue{issue}, Findings: append(issue.newSchemaFindings(errs...), issue.validateFields(root)...)}
}

// ParseMilestone is [ParseIssue] for a milestone.
func ParseMilestone(path string, data []byte) *File {
	milestone := &Milestone{}
	root, errs := decodeRecord("milestone", path, data, milestone)
	if !milestone.IsBroken {
		errs = append(errs, checkBudget(root)...)
		milestone.ParseError = findLimitError(path, root, errs)
	}
	return &File{Milestones: []*Milestone{milestone}, Findings: milestone.newSchemaFindings(errs...)}
}

// ReportMisnamedFile returns a warning for a record file whose extension [parse.SuggestYAMLName] corrects.
func ReportMisnamedFile(path string) *File {
	expectedPath := parse.SuggestYAMLName(path)
	return &File{Findings: []finding.Finding{{
		Level: finding.Warn, Code: MisnamedRecord, Subject: ParseID(expectedPath), Path: path, Line: 1,
		Message: "this file is ignored, because a record's file name must end in " + Extension,
		Fix:     finding.FormatCommand("mv", path, expectedPath),
	}}}
}

// ParseProject parses project.yaml. Other tools may store keys there, so schema violations are only warnings.
func ParseProject(data []byte) (project Project, findings []finding.Finding) {
	root, err := parseYAML(data)
	if err != nil {
		return project, []finding.Finding{finding.WithLocation(err, ProjectPath, 1).ToFinding(finding.Fail, Schema, "project")}
	}
	for _, err := range schemas.Check("project", root) {
		findings = append(findings, finding.WithLocation(err, ProjectPath, 1).ToFinding(finding.Warn, Schema, "project"))
	}
	_ = root.Decode(&project) // the schema check has reported every type mismatch
	return project, findings
}

// NewBrokenRecord returns a placeholder for a record that failed to parse, so that references to id still resolve.
func NewBrokenRecord(format Format, id string, err *finding.Error) Record {
	return Record{ID: id, Format: format, Path: err.Path, Lines: Lines{ID: err.Line}, ParseError: err, IsBroken: true}
}

// decodeRecord decodes the valid parts of data into target. The node is nil if the record is broken.
func decodeRecord(schemaName, path string, data []byte, target planRecord) (*yaml.Node, []*finding.Error) {
	record := target.record()
	id := ParseID(path)
	root, err := parseYAML(data)
	if err == nil {
		err = parse.TrimCurlyQuotesInTree(root)
	}
	if err != nil {
		*record = NewBrokenRecord(Native, id, finding.WithLocation(err, path, 1))
		return nil, []*finding.Error{record.ParseError}
	}
	normalizeLists(root)
	errs := schemas.Check(schemaName, root)
	if root.Kind != yaml.MappingNode || len(root.Content) == 0 {
		*record = NewBrokenRecord(Native, id, finding.WithLocation(errs[0], path, 1))
		return nil, errs
	}
	if len(errs) > 0 {
		explainStatusKey(root, errs)
		wrapScalarsInLists(root)
	}
	if err := root.Decode(target); err != nil && len(errs) == 0 {
		errs = append(errs, &finding.Error{Line: 1, Message: finding.Sanitize(err.Error()), Fix: "write the value as plain text"})
	}
	record.Format = Native
	record.Path = path
	record.Lines = findLines(root, len(record.DependsOn))
	if record.ID != id && record.ID != "" {
		record.DeclaredID = record.ID
		errs = append(errs, &finding.Error{
			Line:    record.Lines.ID,
			Message: fmt.Sprintf("the id is %.60q, but the file name implies %q", record.ID, id),
			Fix:     fmt.Sprintf("set the id to %q, or rename the file", id),
		})
	}
	record.ID = id
	return root, errs
}

func parseYAML(data []byte) (*yaml.Node, error) {
	root, err := parse.YAML(data)
	if err != nil {
		return nil, err
	}
	return root, checkKeyCount(root)
}

func checkKeyCount(node *yaml.Node) error {
	if node.Kind == yaml.MappingNode && len(node.Content) > 2*maxKeys {
		message := fmt.Sprintf("more than %d keys in one mapping", maxKeys)
		return &finding.Error{Line: node.Line, Message: message, Fix: "keep only the keys of a plan record"}
	}
	for _, child := range node.Content {
		if err := checkKeyCount(child); err != nil {
			return err
		}
	}
	return nil
}

// FindKeyLine returns the line of the key name in mapping, or 0 if it is absent.
func FindKeyLine(mapping *yaml.Node, name string) int {
	if key, _ := parse.FindField(mapping, name); key != nil {
		return key.Line
	}
	return 0
}

func findLines(root *yaml.Node, dependencyCount int) Lines {
	lines := Lines{
		ID:               max(FindKeyLine(root, "id"), 1),
		Milestone:        FindKeyLine(root, "milestone"),
		Scope:            FindKeyLine(root, "scope"),
		EvidenceRequired: FindKeyLine(root, "evidence_required"),
	}
	if _, list := parse.FindField(root, "depends_on"); list != nil && len(list.Content) == dependencyCount {
		for _, item := range list.Content {
			lines.DependsOn = append(lines.DependsOn, item.Line)
		}
	}
	return lines
}

// explainStatusKey replaces the generic error for a status key in errs with a specific one.
func explainStatusKey(root *yaml.Node, errs []*finding.Error) {
	for _, err := range errs {
		if err.Message == `unknown key "status"` && err.Line == FindKeyLine(root, "status") {
			err.Message = "status is derived from timestamps, evidence and dependencies, and cannot be set"
			err.Fix = "remove the line; change an issue's status with majordomus plan start, verify, done or cancel"
		}
	}
}

func (r *Record) newSchemaFindings(errs ...*finding.Error) (findings []finding.Finding) {
	for _, err := range errs {
		findings = append(findings, r.newFinding(finding.Fail, Schema, err.Line, err.Message, err.Fix))
	}
	return findings
}

func isStringListKey(key string) bool {
	return slices.Contains([]string{"scope", "non_scope", "depends_on", "serves", "acceptance_criteria", "validation",
		"evidence_required", "unsealed_stamps", "risks", "claims"}, key)
}

func isBlank(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && (node.Tag == "!!null" || strings.TrimSpace(node.Value) == "")
}

// normalizeLists removes blank items from the top-level lists of root. In lists of
// strings it converts items such as "- cargo test ui::", which YAML parses as a mapping, to strings.
func normalizeLists(root *yaml.Node) {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		key, list := root.Content[i], root.Content[i+1]
		if list.Kind != yaml.SequenceNode {
			continue
		}
		list.Content = slices.DeleteFunc(list.Content, isBlank)
		for j, item := range list.Content {
			if item.Kind == yaml.MappingNode && len(item.Content) == 2 && isStringListKey(key.Value) {
				text := strings.TrimSpace(formatSource(item.Content[0]) + ": " + formatSource(item.Content[1]))
				list.Content[j] = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: item.Line}
			}
		}
	}
}

// formatSource returns the value of node with its original quotes and brackets.
func formatSource(node *yaml.Node) string {
	if node.Kind == yaml.ScalarNode && node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) == 0 {
		return node.Value
	}
	return formatYAML(&yaml.Node{Kind: node.Kind, Value: node.Value, Content: node.Content, Style: node.Style | yaml.FlowStyle})
}

// wrapScalarsInLists converts "validation: make test", which the schema rejects, to a
// one-item list, so that the mistake yields one finding and no requirement is lost.
func wrapScalarsInLists(root *yaml.Node) {
	for pair := range slices.Chunk(root.Content, 2) {
		if value := pair[1]; isStringListKey(pair[0].Value) && value.Kind == yaml.ScalarNode && !isBlank(value) {
			pair[1] = &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Line: value.Line, Content: []*yaml.Node{value}}
		}
	}
}

// checkBudget parses each limit under the budget key as package policy does.
// A blank value is an error, so that it is not mistaken for no limit.
func checkBudget(root *yaml.Node) (errs []*finding.Error) {
	_, budget := parse.FindField(root, "budget")
	if budget == nil || budget.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(budget.Content, 2) {
		key, value := pair[0], pair[1]
		measure, ok := policy.FindMeasure(key.Value)
		if !ok || value.Kind != yaml.ScalarNode { // reported by the schema check
			continue
		}
		_, err := measure.Parse(value.Value)
		if isBlank(value) {
			err = finding.Errorf("it has no value").WithFix("give it a value, or remove the key")
		}
		if err != nil {
			located := finding.WithLocation(err, "", key.Line)
			located.Message = "budget." + key.Value + ": " + located.Message
			errs = append(errs, located)
		}
	}
	return errs
}

// findLimitError returns the first of errs that is located under a key that sets
// the record's limits, or under a likely misspelling of such a key.
func findLimitError(path string, root *yaml.Node, errs []*finding.Error) *finding.Error {
	for _, err := range errs {
		for pair := range slices.Chunk(root.Content, 2) {
			if hasLine(pair, err.Line) && resemblesLimitKey(strings.ToLower(pair[0].Value)) {
				return finding.WithLocation(err, path, 0)
			}
		}
	}
	return nil
}

func resemblesLimitKey(key string) bool {
	return strings.HasPrefix(key, "max") || strings.Contains(key, "budget") ||
		finding.FindClosest(key, []string{"budget", "profile", "limits"}) != ""
}

// hasLine reports whether one of nodes, or a descendant, starts on line.
func hasLine(nodes []*yaml.Node, line int) bool {
	return slices.ContainsFunc(nodes, func(node *yaml.Node) bool { return node.Line == line || hasLine(node.Content, line) })
}

// SetProfileFromLabels sets i.Profile from a "profile:NAME" label of a Backlog.md or beads
// issue. If labels name different profiles, it marks the issue unreadable.
func (i *Issue) SetProfileFromLabels(labels []string) []finding.Finding {
	for _, label := range labels {
		key, profile, _ := strings.Cut(label, ":")
		profile = strings.TrimSpace(profile)
		if profile == "" || !strings.EqualFold(strings.TrimSpace(key), "profile") {
			continue
		}
		if i.Profile != "" && i.Profile != profile {
			message := fmt.Sprintf("the labels name two profiles, %.40q and %.40q", i.Profile, profile)
			i.ParseError = &finding.Error{Path: i.Path, Line: i.Lines.ID, Message: message, Fix: "keep only one profile: label"}
			return i.newSchemaFindings(i.ParseError)
		}
		i.Profile = profile
	}
	return nil
}
