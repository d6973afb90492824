package summary

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/tasks"
	"majordomus/usage"
)

// MinTasksForAverage is the smallest number of tasks that an average is given for.
const MinTasksForAverage = 5

// Outcomes is the cost of finished work and of the rest. Each task counts with its whole lifetime.
type Outcomes struct {
	// TaskCount is the denominator: Counted and every list of Missing add up to it.
	TaskCount    int     `json:"tasks"`
	CountedCount int     `json:"counted"`
	Missing      Missing `json:"missing"`
	// ByMilestone and ByProfile each contain every counted task once.
	ByMilestone []Costs       `json:"by_milestone"`
	ByProfile   []Costs       `json:"by_profile"`
	ByStatus    []StatusGroup `json:"endings"`
	// Total is the sum of the endings.
	Total Row `json:"-"`
}

// Missing names the tasks that have no cost as an outcome, each under the first reason that applies.
type Missing struct {
	NotAccepted []string `json:"not_accepted"`
	NotObserved []string `json:"not_observed"`
	Unpriced    []string `json:"unpriced"`
}

// StatusGroup is the usage of the tasks with one final status, which is its key.
type StatusGroup struct {
	Row
	Tasks []string `json:"tasks"`
}

// Costs is the accepted outcomes of one group, with one class and one billing mode.
type Costs struct {
	Key   string          `json:"key"`
	Class usage.ClassName `json:"class"`
	// Billing is a mode's name, or "mixed" for tasks that have several.
	Billing string `json:"billing"`
	// TaskCount counts the key's tasks, whatever their status.
	TaskCount int `json:"of_tasks"`
	// Mean and Median are null for fewer than [MinTasksForAverage] observations.
	Mean   *decimal.Decimal `json:"mean_usd" jsonschema:"oneof_type=string;null"`
	Median *decimal.Decimal `json:"median_usd" jsonschema:"oneof_type=string;null"`
	// Observations are sorted by cost.
	Observations []Observation `json:"observations"`
}

// Observation is what one accepted task cost.
type Observation struct {
	Task string          `json:"task"`
	USD  decimal.Decimal `json:"usd" jsonschema:"type=string"`
	// IsLowerBound is true if some counts are lower bounds.
	IsLowerBound bool `json:"at_least,omitempty"`
}

// candidate is a task, with its cost if it is an accepted outcome.
type candidate struct {
	tasks.Info
	// class is empty if it has no such cost.
	class   usage.ClassName
	billing string
	cost    Observation
}

// BuildOutcomes classifies the tasks that have usage, are done or have failed. The summary must
// cover their whole lifetimes; period selects those that ended, or last spent, in it.
func (s *Summary) BuildOutcomes(infos map[string]tasks.Info, period Query, now usage.Instant) Outcomes {
	taskRows := s.BuildTable(nil, ByTask).Rows
	rows := make(map[string]*Row, len(taskRows))
	for i := range taskRows {
		rows[taskRows[i].Key] = &taskRows[i]
	}
	o := Outcomes{Missing: Missing{[]string{}, []string{}, []string{}}, ByStatus: []StatusGroup{}}
	var candidates []candidate
	rowsByStatus := map[tasks.Status][]*Row{}
	for _, name := range slices.Sorted(maps.Keys(infos)) {
		row := rows[name]
		if row == nil {
			row = &Row{Key: name}
		}
		c := candidate{Info: infos[name]}
		status, changedAt := c.GetFinalStatus(row.Spend.Last, row.MergedCount > 0, now)
		isAccepted := status == tasks.Accepted || status == tasks.Merged
		isListed := len(row.groups) > 0 || isAccepted || status == tasks.Failed
		if !isListed || !period.containsTime(changedAt) || changedAt == 0 && period.IsBounded() {
			continue
		}
		if isAccepted && c.Observed && row.RequestCount > 0 {
			c.setCost(*row)
		}
		switch {
		case !isAccepted:
			o.Missing.NotAccepted = append(o.Missing.NotAccepted, name)
		case !c.Observed || row.RequestCount == 0:
			o.Missing.NotObserved = append(o.Missing.NotObserved, name)
		case c.class == "":
			o.Missing.Unpriced = append(o.Missing.Unpriced, name)
		default:
			o.CountedCount++
		}
		candidates = append(candidates, c)
		rowsByStatus[status] = append(rowsByStatus[status], row)
	}
	o.TaskCount = len(candidates)
	o.ByMilestone = groupCosts(candidates, func(c candidate) string { return cmp.Or(c.Milestone, None) })
	o.ByProfile = groupCosts(candidates, func(c candidate) string { return c.Profile })
	var sums []Row
	for _, status := range []tasks.Status{tasks.Accepted, tasks.Failed, tasks.Cancelled, tasks.Abandoned, tasks.Merged, tasks.Open} {
		if rows := rowsByStatus[status]; rows != nil {
			var ended StatusGroup
			for _, row := range rows {
				ended.Tasks = append(ended.Tasks, row.Key)
				ended.groups = append(ended.groups, row.groups...)
			}
			ended.Row = s.JoinRows(string(status), []Row{ended.Row})
			o.ByStatus = append(o.ByStatus, ended)
			sums = append(sums, ended.Row)
		}
	}
	o.Total = s.JoinRows("total", sums)
	return o
}

// setCost sets the candidate's class and cost, if one class covers all the requests of row.
func (c *candidate) setCost(row Row) {
	c.cost = Observation{Task: c.Name, IsLowerBound: row.LowerBoundCount > 0}
	c.billing = "mixed"
	if modes := row.ListBillingModes(); len(modes) == 1 {
		c.billing = modes[0].String()
	}
	switch {
	case row.UnpricedCount == 0:
		c.class = usage.Estimated{}.Name()
		c.cost.USD = getAmount(row.EstimatedUSD).Round(decimalPlaces)
	case row.UnpricedCount == row.RequestCount && len(row.Spend.UnpricedModels) == 0:
		c.class = usage.Billed{}.Name()
		c.cost.USD = getAmount(row.BilledUSD).Round(decimalPlaces)
	}
}

// decimalPlaces is the precision of dollars in a result.
const decimalPlaces = 6

func groupCosts(candidates []candidate, getKey func(candidate) string) []Costs {
	groups := []Costs{}
	taskCounts := map[string]int{}
	for _, c := range candidates {
		key := getKey(c)
		taskCounts[key]++
		if c.class == "" {
			continue
		}
		i := slices.IndexFunc(groups, func(g Costs) bool { return g.Key == key && g.Class == c.class && g.Billing == c.billing })
		if i < 0 {
			i = len(groups)
			groups = append(groups, Costs{Key: key, Class: c.class, Billing: c.billing})
		}
		groups[i].Observations = append(groups[i].Observations, c.cost)
	}
	for i := range groups {
		groups[i].TaskCount = taskCounts[groups[i].Key]
		groups[i].computeAverages()
	}
	slices.SortFunc(groups, func(a, b Costs) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Billing, b.Billing), cmp.Compare(a.Class, b.Class))
	})
	return groups
}

func (c *Costs) computeAverages() {
	slices.SortStableFunc(c.Observations, func(a, b Observation) int { return a.USD.Cmp(b.USD) })
	if len(c.Observations) < MinTasksForAverage {
		return
	}
	var sample economics.Sample
	for _, o := range c.Observations {
		sample = append(sample, o.USD)
	}
	c.Mean = new(decimal.Avg(sample[0], sample[1:]...).Round(decimalPlaces))
	c.Median = new(sample.Median().Round(decimalPlaces))
}
