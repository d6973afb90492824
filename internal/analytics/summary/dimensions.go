package summary

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"majordomus/economics"
	"majordomus/economics/prices"
	"majordomus/internal/finding"
	"majordomus/internal/tasks"
	"majordomus/policy"
	"majordomus/usage"
)

// Key names a dimension that usage can be grouped by.
type Key string

// The keys that other code refers to.
const (
	ByTask       Key = "task"
	ByMilestone  Key = "milestone"
	ByProfile    Key = "profile"
	ByModel      Key = "model"
	ByAgent      Key = "agent"
	BySession    Key = "session"
	ByBilling    Key = "billing"
	ByDay        Key = "day"
	ByMonth      Key = "month"
	ByClass      Key = "class"
	ByAuthor     Key = "author"
	ByTeam       Key = "team"
	ByRepository Key = "repository"
)

// dimension defines one value of `report --by`. It sets getValue or getTaskValue.
type dimension struct {
	key     Key
	aliases []string
	// isChronological sorts rows by key instead of by cost.
	isChronological bool
	getValue        func(item) string
	// getTaskValue is for values that the plan or policy can change after usage is recorded.
	getTaskValue func(name string, task tasks.Info) string
}

// dimensions is the table of report dimensions. A new dimension is one row.
var dimensions = [...]dimension{
	{key: ByTask, aliases: []string{"branch", "branches", "issue"}, getTaskValue: func(name string, _ tasks.Info) string { return name }},
	{key: ByMilestone, getTaskValue: func(_ string, task tasks.Info) string { return cmp.Or(task.Milestone, None) }},
	{key: ByProfile, getTaskValue: func(_ string, task tasks.Info) string { return cmp.Or(task.Profile, None) }},
	{key: ByAuthor, aliases: []string{"user", "person"}, getValue: func(i item) string { return cmp.Or(i.Labels.Author, Unknown) }},
	{key: ByTeam, getValue: item.getTeam},
	{key: ByRepository, aliases: []string{"repo", "repositories"}, getValue: func(i item) string { return i.query.Repository }},
	{key: ByModel, getValue: func(i item) string { return i.orAbsent(i.Labels.Model) }},
	{key: ByAgent, getValue: func(i item) string { return i.orAbsent(i.Labels.Agent) }},
	{key: BySession, getValue: func(i item) string { return i.orAbsent(i.Labels.Session) }},
	{key: ByBilling, getValue: func(i item) string { return i.Labels.Billing.String() }},
	{key: ByDay, aliases: []string{"date"}, isChronological: true, getValue: func(i item) string { return i.getLocalTime().Format(time.DateOnly) }},
	{key: "week", isChronological: true, getValue: func(i item) string { return formatWeek(i.getLocalTime()) }},
	{key: ByMonth, isChronological: true, getValue: func(i item) string { return i.getLocalTime().Format(monthLayout) }},
	{key: ByClass, getValue: item.getClass},
}

// The values that a row has in place of a missing one.
const (
	// None is for a task without a milestone, and for an action's model, agent and session.
	None = "none"
	// Unknown is for a value that the source omitted.
	Unknown = "unknown"
	// Unpriced is the class of a request that has no cost of any class.
	Unpriced usage.ClassName = "unpriced"
)

// item is a cell, or an action's commitment in the form of a cell without requests.
type item struct {
	economics.Cell
	// otherTasks claim the cell besides its own task.
	otherTasks []usage.Task
	isAction   bool
	prices     *prices.List
	query      *Query
}

func (i item) orAbsent(label string) string {
	if i.isAction {
		return None
	}
	return cmp.Or(label, Unknown)
}

func (i item) getLocalTime() time.Time { return i.Time.Time().In(i.query.Zone) }

func (i item) getTeam() string {
	if team := tasks.FindTeam(i.query.Teams, i.Cell, i.otherTasks); team != nil {
		return team.Name
	}
	return policy.NoTeam
}

// getClass returns the most reliable class of cost that the item has.
func (i item) getClass() string {
	switch {
	case i.isAction:
		return string(usage.Committed{}.Name())
	case i.Cost != nil && i.Cost.Billed.Valid:
		return string(usage.Billed{}.Name())
	case i.Cost != nil && i.Cost.AgentEstimate.Valid:
		return string(usage.Estimated{}.Name())
	}
	switch rate := i.FindRate(i.prices); {
	case rate == nil:
		return string(Unpriced)
	case rate.IsAssumed:
		return string(usage.Assumed{}.Name())
	}
	return string(usage.Estimated{}.Name())
}

func (k Key) findIndex() int {
	return slices.IndexFunc(dimensions[:], func(d dimension) bool { return d.key == k })
}

// IsChronological reports whether the key's rows are sorted by time.
func (k Key) IsChronological() bool { return dimensions[k.findIndex()].isChronological }

// getValue returns the key's value for one of the tasks of g.
func (k Key) getValue(g *group, task string, infos map[string]tasks.Info) string {
	if g.part != nil {
		infos = g.part.Infos
	}
	switch i := k.findIndex(); {
	case dimensions[i].getValue != nil:
		return g.values[i]
	case task == "":
		return usage.Unattributed
	default:
		return dimensions[i].getTaskValue(task, infos[task])
	}
}

// ListKeys returns the name of every dimension.
func ListKeys() (names []string) {
	for _, d := range dimensions {
		names = append(names, string(d.key))
	}
	return names
}

// ParseKeys parses dimension names and their aliases, in any letter case, singular or plural.
func ParseKeys(words []string) ([]Key, error) {
	var keys []Key
	for _, word := range words {
		name := strings.ToLower(strings.TrimSpace(word))
		singular := strings.TrimSuffix(name, "s")
		i := slices.IndexFunc(dimensions[:], func(d dimension) bool {
			return slices.ContainsFunc(append([]string{string(d.key)}, d.aliases...), func(n string) bool { return n == name || n == singular })
		})
		if i < 0 {
			if near := finding.FindClosest(singular, ListKeys()); near != "" {
				return nil, finding.Errorf("unknown key %.40q; did you mean %s?", word, near)
			}
			return nil, finding.Errorf("unknown key %.40q; choose from %s", word, strings.Join(ListKeys(), ", "))
		}
		if !slices.Contains(keys, dimensions[i].key) {
			keys = append(keys, dimensions[i].key)
		}
	}
	return keys, nil
}
