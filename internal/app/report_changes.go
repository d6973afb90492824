package app

import (
	"errors"
	"fmt"
	"time"

	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/load"
	"majordomus/internal/result"
	"majordomus/usage"
)

// addMergedChanges adds to report how many of the changes that were merged in its period had no usage data.
// It does nothing for one task's report.
func (b *reportBuilder) addMergedChanges(report *result.Report) error {
	if b.options.Task != "" {
		return nil
	}
	var merged result.MergedChanges
	var commits []string
	for _, source := range b.sources {
		changes, truncatedAt, err := b.listMergedChanges(source)
		if errors.Is(err, gitrepo.ErrNotFound) { // a partial clone may lack old trees, which the totals do not need
			unknown := finding.WithPrefix(err, "cannot count the merged changes without usage data")
			report.Findings = finding.Sort(append(report.Findings, unknown.ToFinding(finding.Info, result.NoUsage, "usage")))
			return nil
		} else if err != nil {
			return err
		}
		merged.Count += len(changes)
		merged.Since = max(merged.Since, truncatedAt)
		for _, change := range changes {
			if !change.HasUsage {
				merged.WithoutUsageCount++
				commits = append(commits, change.Commit.Short())
			}
		}
	}
	if merged.Count > 0 {
		report.MergedChanges = &merged
	}
	if len(commits) > 0 {
		report.Findings = finding.Sort(append(report.Findings, buildMergedChangesFinding(merged, commits)))
	}
	return nil
}

func (b *reportBuilder) listMergedChanges(source reportSource) (changes []load.MergedChange, truncatedAt usage.Instant, err error) {
	base, err := source.repo.loadBase(b.options.Rev)
	if err != nil {
		return nil, 0, err
	}
	query := load.MergedChangeOptions{Range: usage.Range{Since: b.options.Since, Until: b.options.Until}, Grace: source.inputs.Policy.GracePeriod}
	if b.options.Since == 0 {
		query.MaxCommitCount = 250 // so that the default report does not read the whole history
	}
	return base.ListMergedChanges(query)
}

// buildMergedChangesFinding describes merged. commits are the last commits of its changes without usage.
func buildMergedChangesFinding(merged result.MergedChanges, commits []string) finding.Finding {
	message := fmt.Sprintf("%d of %s", merged.WithoutUsageCount, finding.FormatCount(merged.Count, "merged change"))
	if merged.Since != 0 {
		message += " since " + merged.Since.Time().Format(time.DateOnly)
	}
	return finding.Finding{Level: finding.Info, Code: result.NoUsage, Subject: "usage", Message: message + " had no usage data: " + finding.FormatList(commits, 3)}
}
