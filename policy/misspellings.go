package policy

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// checkSections rejects the top-level keys that are misspelled or wrongly indented
// parts of the policy. It ignores other unknown keys, which belong to other tools.
func checkSections(root node, sections, budgetsKeys []string) {
	limitNames := listLimitNames(allLimits)
	for _, section := range root.listChildren() {
		if slices.Contains(sections, section.key) {
			continue
		}
		name := strings.ToLower(strings.TrimSpace(section.key))
		suggestion := suggestSection(name, sections)
		switch {
		case suggestion != "":
			section.failf("write "+suggestion, "unknown section %.60q; did you mean %q?", section.key, suggestion)
		case slices.Contains(limitNames, name):
			section.failf("indent it under a section of budgets", "the limit %s is at the top level, where it has no effect", section)
		case slices.Contains(budgetsKeys, name) && name != sessionBlock && name != changeBlock:
			section.failf("indent it under budgets", "%s is at the top level, where it has no effect", section)
		case name == "default" || name == "autonomy" || name == "alert_at":
			section.failf("indent it under its section", "%s is at the top level, where it has no effect", section)
		case hasNestedBudgets(section, budgetsKeys):
			section.failf("remove this line, and move its contents to the top level", "budgets is under %s, where it has no effect", section)
		default:
			rejectMisplacedLimits(section, limitNames, "indent the block under budgets")
		}
	}
}

// hasNestedBudgets reports whether section contains a budgets block whose keys are all in budgetsKeys.
func hasNestedBudgets(section node, budgetsKeys []string) bool {
	budgets := section.getChild("budgets")
	if budgets.isEmpty() || budgets.value.Kind != yaml.MappingNode || section.value.Anchor+budgets.value.Anchor != "" {
		return false
	}
	children := budgets.listChildren()
	return len(children) > 0 && !slices.ContainsFunc(children, func(child node) bool { return !slices.Contains(budgetsKeys, child.key) })
}

// suggestSection returns the section that name probably misspells, or "". It is
// stricter than [finding.FindClosest], because another tool's "disk" is not "risk".
func suggestSection(name string, sections []string) string {
	if name == "pricing" {
		return "prices"
	}
	closest := finding.FindClosest(name, sections)
	if closest == "" || slices.Contains([]string{"roles", "building", "versioning"}, name) {
		return ""
	}
	distance := levenshtein.ComputeDistance(name, closest)
	isAnagram := slices.Equal(slices.Sorted(slices.Values([]byte(name))), slices.Sorted(slices.Values([]byte(closest))))
	switch {
	case len(name) == len(closest) && len(name) < 6 && name[0] != closest[0] && name[1:] == closest[1:]:
		return ""
	case distance <= 1, isAnagram, strings.HasPrefix(closest, name), distance == 2 && len(closest) >= 7 && name[0] == closest[0]:
		return closest
	}
	return ""
}

// checkProfilesSection rejects limits and misspellings of knownKeys, and ignores the keys of other tools.
func checkProfilesSection(profiles node, knownKeys []string) {
	rejectMisplacedLimits(profiles, listLimitNames(allLimits), "move the block to budgets.profiles")
	for _, child := range profiles.listChildren() {
		if !slices.Contains(knownKeys, child.key) && finding.FindClosest(child.key, knownKeys) != "" {
			child.fail(newUnknownKeyError(child.key, "profiles", knownKeys))
		}
	}
}

// rejectMisplacedLimits rejects a limit one or two levels below section. Other tools also use
// keys such as max_tokens, so those are rejected only in a section whose name suggests a budget.
// A block with an anchor is skipped, because it is a template for aliases.
func rejectMisplacedLimits(section node, limitNames []string, fix string) {
	if section.value.Kind != yaml.MappingNode || section.value.Anchor != "" {
		return
	}
	sectionName := strings.ToLower(section.key)
	isBudgetSection := slices.Contains([]string{"profiles", changeBlock, sessionBlock, "implementation", "limits"}, sectionName)
	for _, child := range section.listChildren() {
		if child.value.Anchor != "" {
			continue
		}
		candidates := []node{child}
		if child.value.Kind == yaml.MappingNode {
			candidates = child.listChildren()
		}
		for _, candidate := range candidates {
			name := candidate.key
			if sectionName == "profiles" {
				name = finding.FindClosest(name, limitNames)
			}
			isCommonKey := name == "max_tokens" || name == "max_output_tokens" || name == "max_duration"
			if slices.Contains(limitNames, name) && (isBudgetSection || !isCommonKey) {
				candidate.failf(fix, "the limit %s is outside budgets, where it has no effect", candidate)
			}
		}
	}
}

// suggestAgent returns the item of agentNames that name is a spelling of, or "".
// Any other name may be a team's own agent.
func suggestAgent(name string, agentNames []string) string {
	normalizedName := parse.NormalizeName(name)
	for _, agent := range agentNames {
		shortName, _, _ := strings.Cut(agent, "-")
		fullName := parse.NormalizeName(agent)
		if strings.TrimSuffix(normalizedName, "cli") == shortName || levenshtein.ComputeDistance(normalizedName, fullName) <= len(fullName)/4 {
			return agent
		}
	}
	return ""
}
