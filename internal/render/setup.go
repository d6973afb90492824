package render

import (
	"majordomus/internal/finding"
	"majordomus/internal/result"
)

// PrintInit prints the files that "init" wrote or kept, and the next steps.
func (p *Printer) PrintInit(setup result.Init) {
	for _, path := range setup.WrittenPaths {
		p.PrintLine(Plain("wrote "), Strong(path))
	}
	for _, path := range setup.KeptPaths {
		p.PrintLine(Plain("kept "), Strong(path), Plain(", which already exists"))
	}
	p.EnsureBlankLine()
	p.Printf("next:")
	commands := Table{Indent: 2}
	for _, step := range setup.NextSteps {
		if step.Command == "" {
			p.Printf("  %s", step.Purpose)
		} else {
			commands.AddRow(Plain(step.Purpose), Command(step.Command))
		}
	}
	p.PrintTable(commands)
}

// PrintDoctor prints the passing checks first, so that the output ends with the problems.
func (p *Printer) PrintDoctor(evaluation result.Evaluation) {
	var problems []finding.Finding
	for _, f := range evaluation.Findings {
		if f.Level == finding.Info && f.Fix == "" {
			p.PrintLine(Success("ok"), Plain("    "+f.Message))
		} else {
			problems = append(problems, f)
		}
	}
	p.printFindingsParagraph(problems)
	failureCount := finding.CountByLevel(problems, finding.Fail)
	warningCount := finding.CountByLevel(problems, finding.Warn)
	switch {
	case failureCount > 0:
		p.PrintLine(Failure(finding.FormatCount(failureCount, "failure") + " and " + finding.FormatCount(warningCount, "warning") + " to fix"))
	case warningCount > 0:
		p.PrintLine(Warning(finding.FormatCount(warningCount, "warning") + " to review"))
	default:
		p.PrintLine(Success("no problems found"))
	}
}

// PrintDemo prints each step of demo as a shell transcript.
func (p *Printer) PrintDemo(demo result.Demo) {
	for _, step := range demo.Steps {
		p.EnsureBlankLine()
		if step.Heading != "" {
			p.PrintLine(Strong("# " + step.Heading))
			p.EnsureBlankLine()
		}
		if p.Markdown {
			p.PrintCodeBlock("console", "$ "+step.Command+"\n"+step.Output)
			continue
		}
		p.PrintLine(Command("$ " + step.Command))
		p.PrintRaw(step.Output)
	}
	p.EnsureBlankLine()
	if demo.KeptDirectory != "" {
		p.Printf("the sample repository is %s", demo.KeptDirectory)
	}
	p.PrintFix("", "to see what your own branches cost, run this in a repository where agents have worked: majordomus report")
}

// PrintVersion prints the versions of the program and of the ledger format.
func (p *Printer) PrintVersion(version result.Version) {
	p.Printf("majordomus %s (ledger format %d)", version.Version, version.LedgerFormat)
}
