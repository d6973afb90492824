package render

import (
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/policy"
)

type codeQualityIssue struct {
	Description string `json:"description"`
	CheckName   string `json:"check_name"`
	Fingerprint string `json:"fingerprint"`
	Severity    string `json:"severity"`
	Location    struct {
		Path  string `json:"path"`
		Lines struct {
			Begin int `json:"begin"`
		} `json:"lines"`
	} `json:"location"`
}

// WriteCodeQuality writes findings as a GitLab code quality report.
func WriteCodeQuality(w io.Writer, findings []finding.Finding) error {
	severities := map[finding.Level]string{finding.Fail: "blocker", finding.Warn: "minor", finding.Info: "info"}
	var report []codeQualityIssue
	for _, tracked := range buildTrackedFindings(findings) {
		issue := codeQualityIssue{
			Description: FormatMessageAndFix(tracked.Finding), CheckName: string(tracked.Code), Fingerprint: tracked.fingerprint,
			Severity: severities[tracked.Level],
		}
		issue.Location.Path = tracked.Path
		issue.Location.Lines.Begin = tracked.Line
		report = append(report, issue)
	}
	return WriteJSON(w, report)
}

// trackedFinding is a finding in the form that code scanning services require. It always has a path and a line, and its
// fingerprint does not depend on its message or its line.
type trackedFinding struct {
	finding.Finding
	fingerprint string
}

func buildTrackedFindings(findings []finding.Finding) []trackedFinding {
	tracked := make([]trackedFinding, len(findings))
	occurrences := map[string]int{}
	for i, f := range findings {
		if f.Path == "" {
			f.Path = policy.Path
			f.Line = 1
		}
		f.Line = max(f.Line, 1)
		key := fmt.Sprintf("%q %q %q", f.Code, f.Subject, f.Path)
		occurrences[key]++
		tracked[i] = trackedFinding{f, fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, key, occurrences[key])))}
	}
	return tracked
}

type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver sarifDriver `json:"driver"`
	} `json:"tool"`
	Results []sarifResult `json:"results"`
}

type sarifDriver struct {
	Name    string      `json:"name"`
	Version string      `json:"version"`
	Rules   []sarifRule `json:"rules"`
}

type sarifRule struct {
	ID               finding.Code `json:"id"`
	ShortDescription sarifText    `json:"shortDescription"`
	FullDescription  sarifText    `json:"fullDescription"`
	Help             sarifText    `json:"help"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifResult struct {
	RuleID       finding.Code      `json:"ruleId"`
	RuleIndex    int               `json:"ruleIndex"`
	Level        string            `json:"level"`
	Message      sarifText         `json:"message"`
	Locations    []sarifLocation   `json:"locations"`
	Fingerprints map[string]string `json:"partialFingerprints"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

// WriteSARIF writes findings as a SARIF 2.1.0 log with one run.
func WriteSARIF(w io.Writer, findings []finding.Finding, version string) error {
	levels := map[finding.Level]string{finding.Fail: "error", finding.Warn: "warning", finding.Info: "note"}
	// In a SARIF message, an unescaped bracket starts a link, and a single brace a placeholder.
	bracketEscaper := strings.NewReplacer("[", `\[`, "]", `\]`, "{", "{{", "}", "}}")
	var run sarifRun
	var rules []sarifRule
	for _, tracked := range buildTrackedFindings(findings) {
		rule := sarifRule{
			ID: tracked.Code, ShortDescription: sarifText{strings.ReplaceAll(string(tracked.Code), "_", " ")},
			FullDescription: sarifText{"The majordomus check of a change's plan and spending reported " + string(tracked.Code) + "."},
			Help:            sarifText{"Apply the fix in the result's message. docs/findings.md of majordomus describes " + string(tracked.Code) + "."},
		}
		if !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
		var location sarifLocation
		location.Physical.Artifact.URI = (&url.URL{Path: tracked.Path}).String()
		location.Physical.Region.StartLine = tracked.Line
		run.Results = append(run.Results, sarifResult{
			RuleID: tracked.Code, RuleIndex: slices.Index(rules, rule), Level: levels[tracked.Level],
			Message: sarifText{bracketEscaper.Replace(FormatMessageAndFix(tracked.Finding))}, Locations: []sarifLocation{location},
			Fingerprints: map[string]string{"majordomus/v1": tracked.fingerprint, "primaryLocationLineHash": tracked.fingerprint},
		})
	}
	run.Tool.Driver = sarifDriver{"majordomus", version, rules}
	return WriteJSON(w, sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
}

type junitReport struct {
	XMLName      xml.Name   `xml:"testsuites"`
	TestCount    int        `xml:"tests,attr"`
	FailureCount int        `xml:"failures,attr"`
	Suite        junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name         string      `xml:"name,attr"`
	TestCount    int         `xml:"tests,attr"`
	FailureCount int         `xml:"failures,attr"`
	ErrorCount   int         `xml:"errors,attr"`
	Cases        []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	File    string        `xml:"file,attr,omitempty"`
	Failure *junitFailure `xml:"failure"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitFailure struct {
	Type    finding.Code `xml:"type,attr"`
	Message string       `xml:"message,attr"`
	Text    string       `xml:",chardata"`
}

// WriteJUnit writes evaluation as a JUnit report, with a test case for each finding and each budget that is not
// exceeded. Only findings with level FAIL are failures.
func WriteJUnit(w io.Writer, evaluation result.Evaluation) error {
	suite := junitSuite{Name: "majordomus", FailureCount: finding.CountByLevel(evaluation.Findings, finding.Fail)}
	occurrences := map[[2]string]int{}
	addCase := func(subject, name string, testCase junitCase) {
		// GitLab shows only one of the test cases that share a name.
		key := [2]string{subject, name}
		occurrences[key]++
		if occurrences[key] > 1 {
			name = fmt.Sprintf("%s (%d)", name, occurrences[key])
		}
		testCase.Class = finding.Sanitize(strings.TrimSuffix("majordomus."+subject, "."))
		testCase.Name = finding.Sanitize(name)
		suite.Cases = append(suite.Cases, testCase)
	}
	for _, f := range evaluation.Findings {
		testCase := junitCase{File: finding.Sanitize(f.Path)}
		if f.Level == finding.Fail {
			testCase.Failure = &junitFailure{f.Code, finding.Sanitize(f.Message), FormatMessageAndFix(f)}
		} else {
			testCase.Output = string(f.Level) + " " + FormatMessageAndFix(f)
		}
		addCase(f.Subject, string(f.Code), testCase)
	}
	for _, verdict := range evaluation.Verdicts {
		if verdict.State == economics.Within || verdict.State == economics.Exempt {
			output := verdict.Limit.Measure.Format(verdict.Needed()) + " of " + verdict.Limit.Measure.Format(verdict.Max) + ", " +
				FormatVerdictState(verdict)
			addCase(verdict.Task, verdict.Limit.Name+" "+string(verdict.Class), junitCase{Output: output})
		}
	}
	if len(suite.Cases) == 0 {
		// Some consumers treat a report with no test cases as invalid.
		addCase("", "result", junitCase{Output: formatOutcome(evaluation).Text})
	}
	suite.TestCount = len(suite.Cases)
	body, err := xml.MarshalIndent(junitReport{TestCount: suite.TestCount, FailureCount: suite.FailureCount, Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, xml.Header+string(body)+"\n")
	return err
}
