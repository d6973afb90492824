package ingest

import (
	"majordomus/internal/finding"
	"majordomus/internal/logscan"
)

// Codes of the findings about what a source cannot report.
const (
	SourceLimit   finding.Code = "source_limit"
	UnmatchedRows finding.Code = "unmatched_rows"
)

// Caveats are the limits of the sources that an [Ingester] has read.
type Caveats struct {
	// UnmatchedRowCount counts the rows of team-wide exports that nothing ties to this repository.
	UnmatchedRowCount int
	// caveatFile is the first file with a caveat.
	caveatFile logscan.File
}

func (c *Caveats) addCaveats(files []logscan.File) {
	for _, file := range files {
		if c.caveatFile.Caveat == "" && file.Caveat != "" {
			c.caveatFile = logscan.File{Source: file.Source, Caveat: file.Caveat}
		}
	}
}

func (c *Caveats) listCaveatFindings() (findings []finding.Finding) {
	if c.caveatFile.Caveat != "" {
		findings = append(findings, finding.Finding{
			Level: finding.Info, Code: SourceLimit, Subject: c.caveatFile.Source, Message: c.caveatFile.Caveat,
			Fix: "also import the agent's own log directory, which has the requests",
		})
	}
	if c.UnmatchedRowCount > 0 {
		findings = append(findings, finding.Finding{
			Level: finding.Info, Code: UnmatchedRows, Subject: "usage",
			Message: "not recorded: " + finding.FormatCount(c.UnmatchedRowCount, "row") + " with no tag of this repository and no matching request here",
			Fix:     "if all untagged rows are one task's, import them again with --task ID",
		})
	}
	return findings
}
