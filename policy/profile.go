package policy

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"majordomus/internal/finding"
)

// DefaultProfileUnbound warns that some profiles have a budget and the default profile has none.
const DefaultProfileUnbound finding.Code = "default_profile_unbound"

// fallbackProfileName is the entry that applies to every profile without its own.
const fallbackProfileName = "default"

// profile is an entry of budgets.profiles.
type profile struct {
	name   string
	limits []Limit
	// mode is empty unless the entry sets it.
	mode Mode
}

// branchRule is an item of budgets.branches.
type branchRule struct{ pattern, profile string }

// ResolveProfileLimits returns the limits on each task of the profile called name (case-insensitive), and the
// entry that defines them. A profile with no entry, or with only a mode, inherits the default's limits.
func (p *Policy) ResolveProfileLimits(name string) (limits []Limit, entryName string) {
	entry := p.findProfile(name)
	if len(entry.limits) > 0 || entry.mode == "" {
		return entry.limits, entry.name
	}
	fallback := p.findFallbackProfile()
	limits = slices.Clone(fallback.limits)
	for i := range limits {
		limits[i].Mode = entry.mode
		limits[i].HasOwnMode = true
	}
	return limits, fallback.name
}

// ResolveProfileMode returns the mode of the tasks of the profile called name.
func (p *Policy) ResolveProfileMode(name string) Mode {
	return cmp.Or(p.findProfile(name).mode, p.Mode)
}

func (p *Policy) findProfile(name string) profile {
	if entry, ok := p.profiles[strings.ToLower(cmp.Or(strings.TrimSpace(name), p.DefaultProfile))]; ok {
		return entry
	}
	return p.findFallbackProfile()
}

func (p *Policy) findFallbackProfile() profile {
	for _, name := range []string{fallbackProfileName, strings.ToLower(p.DefaultProfile)} {
		if entry, ok := p.profiles[name]; ok {
			return entry
		}
	}
	return profile{name: p.DefaultProfile}
}

func (p *Policy) hasProfile(name string) bool {
	_, ok := p.profiles[strings.ToLower(strings.TrimSpace(name))]
	return ok
}

// SuggestProfile returns the entry that name probably misspells. It returns "" if there is none or name has its own.
func (p *Policy) SuggestProfile(name string) string {
	for _, key := range slices.Sorted(maps.Keys(p.profiles)) {
		if !p.hasProfile(name) && isSimilarProfile(name, key) {
			return p.profiles[key].name
		}
	}
	return ""
}

func isSimilarProfile(name, entryName string) bool {
	return len(name) > 4 && finding.FindClosest(entryName, []string{name}) != ""
}

// resolveProfiles sets the default profile and checks the references to profiles, after the file is decoded.
func (p *Policy) resolveProfiles(root node) {
	if fallback, ok := p.profiles[fallbackProfileName]; ok && !root.getChild("profiles").getChild("default").isPresent() {
		p.DefaultProfile = fallback.name
	}
	references := []string{p.DefaultProfile}
	for _, rule := range p.branchRules {
		references = append(references, rule.profile)
	}
	for _, ratio := range p.Ratios {
		references = append(references, ratio.Profile, ratio.BaseProfile)
	}
	profiles := root.getChild("budgets").getChild("profiles")
	entries := profiles.listChildren()
	for _, name := range slices.DeleteFunc(references, p.hasProfile) {
		for _, entry := range entries {
			if isSimilarProfile(name, entry.key) {
				entry.failf("use the same spelling for both, or give each its own entry",
					"the profile %.60q has no budget, and %.60q has one; is one of them misspelt?", name, entry.key)
			}
		}
	}
	if len(p.profiles) > 0 && !p.hasProfile(p.DefaultProfile) && !p.hasProfile(fallbackProfileName) {
		name := finding.Sanitize(p.DefaultProfile)
		p.Findings = append(p.Findings, finding.Finding{
			Level: finding.Warn, Code: DefaultProfileUnbound, Subject: "policy", Path: Path, Line: profiles.line,
			Message: fmt.Sprintf("the default profile %s has no entry, so no profile budget applies to a task without a profile", name),
			Fix:     fmt.Sprintf("set profiles.default, or add %s to budgets.profiles ({} for no limit)", name),
		})
	}
}

// ResolveBranchProfile returns the profile of a task on branch that is not an issue:
// the first match in budgets.branches, or else the default profile.
func (p *Policy) ResolveBranchProfile(branch string) string {
	for _, rule := range p.branchRules {
		if matchesBranch(rule.pattern, branch) {
			return rule.profile
		}
	}
	return p.DefaultProfile
}

// HasIntegrationBranches reports whether budgets.integration_branches is set.
func (p *Policy) HasIntegrationBranches() bool { return len(p.integrationBranches) > 0 }

// IsIntegrationBranch reports whether budgets.integration_branches matches branch.
func (p *Policy) IsIntegrationBranch(branch string) bool {
	return slices.ContainsFunc(p.integrationBranches, func(pattern string) bool { return matchesBranch(pattern, branch) })
}

// matchesBranch is [path.Match], except that * also matches slashes.
func matchesBranch(pattern, branch string) bool {
	isMatch, _ := path.Match(maskSlashes(pattern), maskSlashes(branch)) // parseBranchPattern validated pattern
	return isMatch
}

func maskSlashes(text string) string { return strings.ReplaceAll(text, "/", "\x00") }

func parseBranchPattern(pattern string) (string, error) {
	if _, err := path.Match(maskSlashes(pattern), ""); err != nil || strings.ContainsAny(pattern, " \t$,") || pattern[0] == '^' {
		return "", finding.Errorf("invalid branch pattern %.60q", pattern).
			WithFix("write one name or glob, such as 'docs/*'; a list goes between [ and ]")
	}
	return pattern, nil
}
