package policy

import (
	"bytes"
	"cmp"
	"path"
	"strings"
	"time"
	"unicode"

	"github.com/shopspring/decimal"
	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/coverage"
)

// DefaultExemptionDuration is the duration of an exemption that has no until key.
const DefaultExemptionDuration time.Duration = 14 * day

// Exemption is a recorded exception to the policy for one task.
type Exemption struct {
	ID, Task, Author, Reason string
	// Use restricts the exemption to one use of a branch's name. It may be empty.
	Use                  string
	GrantedAt, ExpiresAt usage.Instant

	Limits []LimitIncrease
	// Gaps are periods, as FROM/TO, or names such as "never-observed".
	Gaps []string
	// Models are accepted without a price.
	Models []string
	// Segments are the ledger paths whose removal is accepted.
	Segments []string
	Sessions []SessionReassignment
	// SessionRange restricts Sessions to the requests in it.
	SessionRange usage.Range

	// Path is the file that the exemption was read from.
	Path string

	message []byte
	armored string
}

// LimitIncrease increases the maximum of a limit.
type LimitIncrease struct {
	Limit string
	// From is the original maximum. The increase no longer applies if the limit's maximum falls below it.
	From, To decimal.Decimal
}

// SessionReassignment reassigns the requests of Session from the exemption's task to the task To.
type SessionReassignment struct{ Session, To string }

// ParseExemption decodes the exemption file at filePath, using only the bytes that a
// signature covers. It does not verify the signature: see [Policy.FindSigner].
func ParseExemption(filePath string, data []byte) (*Exemption, error) {
	message, armored, err := splitSignature(data)
	if err != nil {
		return nil, finding.WithLocation(err, filePath, 0)
	}
	e := &Exemption{Path: filePath, message: message, armored: armored}
	if err := decodeFile(message, e.declareFile(), "1"); err != nil {
		return nil, finding.WithLocation(err, filePath, 0)
	}
	if e.ID == "" {
		e.ID = e.ComputeID()
	}
	return e, nil
}

// DeclareExemptionFile returns the shape of an exemption file, for the schema generator.
func DeclareExemptionFile() Shape {
	signature := optional("signature", Shape{Description: "An SSH signature of all preceding lines."})
	return mapping(append(new(Exemption).declareFile().Fields, signature)...)
}

// declareFile declares every key except the signature, which is removed before decoding.
func (e *Exemption) declareFile() Shape {
	setDefaultExpiry := func(node) { e.ExpiresAt = e.GrantedAt.Add(DefaultExemptionDuration) }
	return mapping(
		required("version", scalar(new(string), parseText)),
		optional("id", scalar(&e.ID, newTextParser(checkName))),
		required("task", scalar(&e.Task, newTextParser(e.checkTask))),
		optional("use", scalar(&e.Use, parseText).withDescription("The use of a branch name that the exemption is for.")),
		required("by", scalar(&e.Author, parseText)),
		required("reason", scalar(&e.Reason, parseText)),
		required("granted", scalar(&e.GrantedAt, parseInstant).then(setDefaultExpiry)),
		optional("until", scalar(&e.ExpiresAt, parseInstant).withDescription("The expiry time. The default is 14 days after granted.")),
		optional("limits", mapOf(e.declareLimitIncrease).withDescription("Increased maximums, by limit name.")),
		optional("gaps", scalarList(&e.Gaps, newTextParser(checkGap)).withDescription("Periods as FROM/TO, or names such as never-observed.")),
		optional("models", scalarList(&e.Models, parseText).withDescription("Models that are accepted without a price.")),
		optional("segments", scalarList(&e.Segments, parseText).withDescription("Ledger files whose removal is accepted.")),
		optional("sessions", mapOf(e.declareReassignment).withDescription("The task to which each session's requests are reassigned.")),
		optional("sessions_since", scalar(&e.SessionRange.Since, parseInstant).withDescription("Only the requests at or after this time are reassigned.")),
		optional("sessions_until", scalar(&e.SessionRange.Until, parseInstant).withDescription("Only the requests before this time are reassigned.")),
	)
}

func (e *Exemption) declareLimitIncrease(n node) Shape {
	measure, ok := FindMeasure(n.key)
	if !ok {
		prefix := n.key[:strings.LastIndexByte(n.key, '.')+1]
		var knownNames []string
		for _, name := range listLimitNames(allLimits) {
			if _, ok := FindMeasure(prefix + name); ok {
				knownNames = append(knownNames, prefix+name)
			}
		}
		n.fail(newUnknownKeyError(n.key, "limits", append(knownNames, ratioBlock+".PROFILE")))
	}
	increase := LimitIncrease{Limit: n.key}
	return mapping(
		required("from", scalar(&increase.From, measure.Parse)),
		required("to", scalar(&increase.To, measure.Parse)),
	).then(func(node) { e.Limits = append(e.Limits, increase) })
}

func (e *Exemption) declareReassignment(n node) Shape {
	move := SessionReassignment{Session: n.key}
	return scalar(&move.To, newTextParser(usage.ValidateTaskName)).then(func(node) { e.Sessions = append(e.Sessions, move) })
}

// checkTask rejects an invalid task name, and one that differs from the task in the
// file name. In the second case the exemption would apply to neither task.
func (e *Exemption) checkTask(task string) error {
	if err := usage.ValidateTaskName(task); err != nil {
		return err
	}
	if fileTask, ok := parseExemptionPath(e.Path); ok && fileTask != task && fileTask != ledger.Slug(task) {
		return finding.Errorf("the task is %.60q, but the file name implies %.60q", task, fileTask).
			WithFix("correct the spelling; for another task, delete the file and run majordomus budget exempt")
	}
	return nil
}

// BuildExemptionPath returns the path of a new exemption file.
func BuildExemptionPath(task, id string) string {
	if slug := ledger.Slug(task); !strings.EqualFold(slug, task) {
		task = slug
	}
	return ExemptionsDir + "/" + task + "." + id + ".yaml"
}

// IsExemptionCandidate reports whether, judging by its name, the file at filePath can be an exemption for task.
func IsExemptionCandidate(filePath, task string) bool {
	fileTask, ok := parseExemptionPath(filePath)
	return !ok || ledger.Slug(fileTask) == ledger.Slug(task)
}

// parseExemptionPath is the inverse of [BuildExemptionPath]. ok is false for a file that was named by hand.
func parseExemptionPath(filePath string) (task string, ok bool) {
	parts := strings.Split(path.Base(filePath), ".")
	return parts[0], len(parts) == 3 && len(parts[1]) == 12 && strings.Trim(parts[1], "0123456789abcdef") == ""
}

func parseInstant(text string) (usage.Instant, error) {
	timestamp, err := parse.Time(text)
	return usage.NewInstant(timestamp), err
}

// checkGap accepts a period or a gap name. It accepts unknown names, because a
// later release may add new kinds of gap.
func checkGap(gap string) error {
	if strings.Contains(gap, "/") {
		_, err := coverage.Parse(gap)
		return err
	}
	if gap[0] < 'a' || gap[0] > 'z' || len(gap) > usage.MaxNameBytes || strings.ContainsFunc(gap, unicode.IsSpace) {
		return finding.Errorf("invalid gap %.60q", gap).
			WithFix("write a period as FROM/TO, or the name from the finding, such as never-observed")
	}
	return nil
}

// ComputeID returns an ID derived from the content of the exemption.
func (e *Exemption) ComputeID() string {
	withoutID := *e
	withoutID.ID = ""
	return ComputeFingerprint(string(withoutID.encode(firstLayout)))[:12]
}

// Marshal returns the unsigned exemption file: see [SignExemption]. An empty ID is written as [Exemption.ComputeID].
func (e *Exemption) Marshal() []byte {
	withID := *e
	withID.ID = cmp.Or(e.ID, e.ComputeID())
	return withID.encode(formatterLayout)
}

// layout is a way to write an exemption as YAML.
type layout int

const (
	// firstLayout has flow mappings and single quotes. IDs are computed from it, and earlier releases signed it.
	firstLayout layout = iota
	// formatterLayout is one that Prettier leaves unchanged.
	formatterLayout
)

// applyFormatterLayout selects block mappings, and double quotes unless the text contains one.
func applyFormatterLayout(n *yaml.Node) {
	n.Style &^= yaml.FlowStyle
	if n.Tag == "!!str" && !strings.Contains(n.Value, `"`) {
		if encoded, err := yaml.Marshal(n); err == nil && encoded[0] == '\'' {
			n.Style = yaml.DoubleQuotedStyle
		}
	}
	for _, child := range n.Content {
		applyFormatterLayout(child)
	}
}

func (e *Exemption) encode(style layout) []byte {
	limits := &yaml.Node{Kind: yaml.MappingNode}
	for _, increase := range e.Limits {
		measure, _ := FindMeasure(increase.Limit) // ParseExemption rejects an unknown limit
		maximums := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
		appendField(maximums, "from", newPlainNode(measure.FormatExact(increase.From)))
		appendField(maximums, "to", newPlainNode(measure.FormatExact(increase.To)))
		appendField(limits, increase.Limit, maximums)
	}
	sessions := &yaml.Node{Kind: yaml.MappingNode}
	for _, move := range e.Sessions {
		appendField(sessions, move.Session, newTextNode(move.To))
	}
	file := &yaml.Node{Kind: yaml.MappingNode}
	appendField(file, "version", newPlainNode("1"))
	appendField(file, "id", newTextNode(e.ID))
	appendField(file, "task", newTextNode(e.Task))
	if e.Use != "" {
		appendField(file, "use", newTextNode(e.Use))
	}
	appendField(file, "by", newTextNode(e.Author))
	appendField(file, "reason", newTextNode(e.Reason))
	appendField(file, "granted", newPlainNode(e.GrantedAt.String()))
	appendField(file, "until", newPlainNode(e.ExpiresAt.String()))
	appendField(file, "limits", limits)
	appendField(file, "gaps", newSequenceNode(e.Gaps))
	appendField(file, "models", newSequenceNode(e.Models))
	appendField(file, "segments", newSequenceNode(e.Segments))
	appendField(file, "sessions", sessions)
	if e.SessionRange.Since != 0 {
		appendField(file, "sessions_since", newPlainNode(e.SessionRange.Since.String()))
	}
	if e.SessionRange.Until != 0 {
		appendField(file, "sessions_until", newPlainNode(e.SessionRange.Until.String()))
	}
	if style == formatterLayout {
		applyFormatterLayout(file)
	}

	var data bytes.Buffer
	encoder := yaml.NewEncoder(&data)
	encoder.SetIndent(2)
	if err := encoder.Encode(file); err != nil {
		panic(err) // encoding valid UTF-8 into memory cannot fail
	}
	_ = encoder.Close() // only flushes to memory
	return data.Bytes()
}

func newPlainNode(value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: value} }

// newTextNode quotes value if it could break a line, mislead a reviewer or be decoded differently.
func newTextNode(value string) *yaml.Node {
	text := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(value, "\uFFFD")}
	if finding.Sanitize(value) != value || parse.TrimCurlyQuotes(value) != value || value == "<<" {
		text.Style = yaml.DoubleQuotedStyle
	}
	return text
}

func newSequenceNode(values []string) *yaml.Node {
	sequence := &yaml.Node{Kind: yaml.SequenceNode}
	for _, value := range values {
		sequence.Content = append(sequence.Content, newTextNode(value))
	}
	return sequence
}

// appendField adds key to parent, unless value is an empty mapping or sequence.
func appendField(parent *yaml.Node, key string, value *yaml.Node) {
	if value.Kind == yaml.ScalarNode || len(value.Content) > 0 {
		parent.Content = append(parent.Content, newTextNode(key), value)
	}
}
