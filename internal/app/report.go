package app

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"majordomus/internal/analytics"
	"majordomus/internal/analytics/summary"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/ingest"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/usage"
)

// ReportOptions selects the contents of a report.
type ReportOptions struct {
	By []summary.Key
	// Since is inclusive and Until exclusive. Zero is unbounded.
	Since, Until usage.Instant
	Zone         *time.Location
	// Task is empty for every task, and Rev for the work tree with its base.
	Task, Rev string
	// Local adds pending usage, and AllBranches the segments of every branch.
	Local, AllBranches bool
	ProjectDirs        []string

	// TitleCount is the number of rows that get their issue's title.
	TitleCount int
	// Outcomes adds the cost per outcome for any By. It reads the whole ledger, even for a period.
	Outcomes bool
	// Partition puts a request that two tasks claim under one of them.
	Partition bool
	// Overview adds the sections of the HTML report.
	Overview bool
}

// BuildReport sums the ledgers of repos. For one whose ledger is empty it sums the agents' logs. It modifies no work tree.
func BuildReport(repos []*Repo, options ReportOptions) (report result.Report, err error) {
	err = withReportSources(repos, options, nil, func(sources []reportSource) error {
		builder := reportBuilder{repos: repos, options: options}
		if err := builder.selectSources(mergeClones(sources)); err != nil {
			return err
		}
		report, err = builder.buildReport()
		return err
	})
	return report, err
}

// reportBuilder has the inputs of one report.
type reportBuilder struct {
	repos   []*Repo
	options ReportOptions
	sources []reportSource
	// taskFilters has the task to select in each of sources, or nil for every task.
	taskFilters []*usage.Task
}

// selectSources resolves options.Task in each of sources, and keeps those that know it. REPOSITORY:TASK selects one of them.
func (b *reportBuilder) selectSources(sources []reportSource) error {
	name := b.options.Task
	if i := slices.IndexFunc(sources, func(source reportSource) bool { return strings.HasPrefix(name, source.name+":") }); i >= 0 && len(sources) > 1 {
		name = strings.TrimPrefix(name, sources[i].name+":")
		sources = sources[i : i+1]
	}
	var unknownErr error
	for _, source := range sources {
		task, err := resolveTaskFilter(source.repo, source.inputs, name)
		if errors.Is(err, tasks.ErrUnknown) {
			unknownErr = cmp.Or(unknownErr, err)
			continue
		} else if err != nil {
			return locateError(err, source.repo, len(b.repos))
		}
		b.sources = append(b.sources, source)
		b.taskFilters = append(b.taskFilters, task)
	}
	if len(b.sources) == 0 {
		return unknownErr
	}
	return nil
}

// resolveTaskFilter returns the task that a --task value selects, or nil for every task. Unattributed usage is the zero Task.
func resolveTaskFilter(repo *Repo, inputs evaluate.Inputs, name string) (task *usage.Task, err error) {
	if name != "" {
		task = &usage.Task{}
	}
	if name != "" && name != usage.Unattributed {
		*task, err = tasks.ResolveName(ingest.NewNameSources(repo.Repository, inputs), name, false)
	}
	return task, err
}

func (b *reportBuilder) buildReport() (report result.Report, err error) {
	options := b.options
	query := summary.Query{Keys: options.By, Since: options.Since, Until: options.Until, Zone: options.Zone}
	var evaluations []taskEvaluation
	if options.Overview {
		query.Keys = slices.Concat(options.By, []summary.Key{summary.ByDay, summary.ByModel, summary.ByTeam})
		evaluations, err = evaluateAllTasks(b.sources)
		if err != nil {
			return report, err
		}
	}
	// Reading the whole plan costs as much as the ledger, so it is read only if needed.
	groupsByPlan := slices.Contains(options.By, summary.ByMilestone) || slices.Contains(options.By, summary.ByProfile)
	needsOutcomes := options.Outcomes || options.Overview || groupsByPlan && !query.IsBounded()
	needsLifetime := needsOutcomes && query.IsBounded()
	parts, err := b.summarizeLedgers(query, (groupsByPlan || needsOutcomes) && !needsLifetime)
	if err != nil {
		return report, err
	}
	lifetimeParts := parts
	if needsLifetime {
		lifetimeParts, err = b.summarizeLedgers(summary.Query{}, true)
		if err != nil {
			return report, err
		}
		// The period's rows and the outcomes must describe and name a task alike.
		for i := range parts {
			parts[i].Infos = lifetimeParts[i].Infos
		}
	}
	sums, infos := summary.Combine(parts)
	if err := nameAuthors(sums, b.repos); err != nil {
		return report, err
	}
	report = b.newReport(sums)
	if options.Partition {
		report.Table = sums.BuildPartition(infos, options.By...)
	} else {
		report.Table = sums.BuildTable(infos, options.By...)
	}
	report.Findings = b.listFindings(&report, parts)
	if err := b.addMergedChanges(&report); err != nil {
		return report, err
	}
	report.Titles, err = b.loadTitles(report, parts)
	if err != nil || !needsOutcomes {
		return report, err
	}
	lifetime, _ := summary.Combine(lifetimeParts)
	report.Outcomes = new(lifetime.BuildOutcomes(infos, query, b.sources[0].inputs.Now))
	if options.Overview {
		report.Overview, err = buildOverview(b.sources, evaluations, parts, sums, infos)
	}
	return report, err
}

// summarizeLedgers returns the summary of each source, with the descriptions of its tasks if shouldDescribe is true.
func (b *reportBuilder) summarizeLedgers(query summary.Query, shouldDescribe bool) ([]summary.Part, error) {
	repositories := make([]analytics.ReportInput, len(b.sources))
	for i, source := range b.sources {
		query.Repository = source.name
		query.Task = b.taskFilters[i]
		repositories[i] = analytics.ReportInput{Inputs: source.inputs, Query: query, IsDescribed: shouldDescribe}
	}
	parts, err := analytics.Summarize(repositories)
	for i := 0; err == nil && shouldDescribe && i < len(parts); i++ {
		parts[i].Infos, err = analytics.DescribeTasks(b.sources[i].inputs, parts[i].Summary)
		err = locateError(err, b.sources[i].repo, len(b.repos))
	}
	return parts, err
}

// newReport returns a report without rows.
func (b *reportBuilder) newReport(sums *summary.Summary) result.Report {
	first := b.sources[0]
	report := result.Report{
		Zone: sums.Zone.String(), Since: sums.Since, Until: sums.Until, Sources: first.descriptions, Basis: first.inputs.Basis, Bills: sums.ListBills(),
		Repository: first.name, Summary: sums, Prices: first.inputs.Prices, IncludesLocal: b.findTransaction() != nil,
	}
	report.IsLocalOnly = report.IncludesLocal && !slices.ContainsFunc(b.sources, func(source reportSource) bool { return !source.isLedgerEmpty })
	if sums.Task != nil {
		report.Task = sums.Task.String()
	}
	if len(b.sources) == 1 {
		return report
	}
	for _, source := range b.sources {
		report.Repositories = append(report.Repositories, source.name)
	}
	report.Repository = strconv.Itoa(len(b.sources)) + " repositories"
	report.Basis = result.Basis{PolicySource: "each repository", PriceList: first.inputs.Basis.PriceList}
	report.Sources = []string{"each ledger"}
	if b.options.Rev != "" {
		report.Sources[0] += " of " + b.options.Rev
	}
	if b.options.AllBranches {
		report.Sources = append(report.Sources, "every branch")
	}
	if report.IncludesLocal {
		report.Sources = append(report.Sources, "agents' logs")
	}
	return report
}

// findTransaction returns the first transaction in which agents' logs were read, or nil.
func (b *reportBuilder) findTransaction() (tx *Transaction) {
	for _, source := range b.sources {
		tx = cmp.Or(tx, source.tx)
	}
	return tx
}

func (b *reportBuilder) listFindings(report *result.Report, parts []summary.Part) []finding.Finding {
	findings := slices.Concat(listCaveats(report), explainEmptyReport(report, b.options, b.findTransaction()))
	for i, source := range b.sources {
		for _, f := range source.inputs.Findings {
			if len(b.sources) > 1 {
				f.Message = source.name + ": " + f.Message
			}
			findings = append(findings, f)
		}
		if parts[i].HasSharedUsage {
			findings = append(findings, finding.Finding{
				Level: finding.Info, Code: result.SharedUsage, Subject: source.name,
				Message: "some usage of " + source.name + " is recorded in another repository too, and is counted only there",
			})
		}
	}
	return finding.Sort(findings)
}

// nameAuthors gives the authors of sums the email addresses that its teams or the history of one of repos has for them.
func nameAuthors(sums *summary.Summary, repos []*Repo) error {
	unresolved := sums.ListAuthors()
	emailsByDigest := map[string]string{}
	for _, team := range sums.Teams {
		maps.Copy(emailsByDigest, team.Members)
	}
	maps.DeleteFunc(unresolved, func(digest string, _ bool) bool { return emailsByDigest[digest] != "" })
	for _, repo := range repos {
		if err := repo.Repository.FindAuthorEmails(unresolved, emailsByDigest); err != nil {
			return locateError(err, repo, len(repos))
		}
	}
	sums.NameAuthors(emailsByDigest)
	return nil
}

// loadTitles returns the issue titles for the first options.TitleCount rows, if report is grouped by task.
func (b *reportBuilder) loadTitles(report result.Report, parts []summary.Part) (map[string]string, error) {
	titles := map[string]string{}
	if !slices.Equal(report.By, []summary.Key{summary.ByTask}) {
		return titles, nil
	}
	for _, row := range report.Rows[:min(b.options.TitleCount, len(report.Rows))] {
		for i, source := range b.sources {
			id := strings.TrimPrefix(row.Key, source.name+":")
			if parts[i].Summary.GetKind(id) == "" || report.Summary.Qualify(source.name, summary.ByTask, id) != row.Key {
				continue
			}
			issue, err := source.inputs.Head.FindIssue(id)
			if issue == nil && err == nil {
				issue, err = source.inputs.Base.FindIssue(id)
			}
			if err != nil {
				return nil, err
			} else if issue != nil {
				titles[row.Key] = issue.Title
			}
		}
	}
	return titles, nil
}
