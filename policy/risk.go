package policy

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/shell"
)

// Tier ranks the harm that an action, a command or a change can do.
type Tier string

// The tiers, lowest first.
const (
	Safe        Tier = "safe"
	Normal      Tier = "normal"
	Risky       Tier = "risky"
	Destructive Tier = "destructive"
)

var tiers = []Tier{Safe, Normal, Risky, Destructive}

// IsAtLeast reports whether t ranks as high as other. An unknown or empty tier ranks as [Risky].
func (t Tier) IsAtLeast(other Tier) bool { return t.getRank() >= other.getRank() }

func (t Tier) getRank() int {
	if rank := slices.Index(tiers, t); rank >= 0 {
		return rank
	}
	return Risky.getRank()
}

// Risk is a tier and the reasons for it. The zero Risk means "not assessed" and is the identity of [Risk.Merge].
type Risk struct {
	Tier Tier
	// Reasons are sanitized. They may name a program or a file, never an argument.
	Reasons []string
}

// Merge returns the higher of the two tiers, with the reasons of both.
func (r Risk) Merge(other Risk) Risk {
	if r.Tier == "" || other.Tier != "" && !r.Tier.IsAtLeast(other.Tier) {
		r.Tier = other.Tier
	}
	r.Reasons = slices.Clip(r.Reasons)
	for _, reason := range other.Reasons {
		if !slices.Contains(r.Reasons, reason) {
			r.Reasons = append(r.Reasons, reason)
		}
	}
	return r
}

// addReason adds reason, and raises the tier to at least tier.
func (r Risk) addReason(tier Tier, reason string) Risk {
	return r.Merge(Risk{Tier: tier, Reasons: []string{finding.Sanitize(reason)}})
}

func (r Risk) addHazards(hazards []shell.Hazard) Risk {
	for _, hazard := range hazards {
		tier := Destructive
		if hazard.IsUnparsable {
			tier = Risky
		}
		r = r.addReason(tier, hazard.Reason)
	}
	return r
}

// AssessCommandRisk ranks a shell script as destructive if it runs a destructive
// operation, as risky if it cannot be parsed, and otherwise as safe.
func AssessCommandRisk(script string) Risk {
	return Risk{Tier: Safe}.addHazards(shell.ListScriptHazards(script))
}

// AssessActionRisk starts at the tier of class and goes up one tier each for a frequent schedule,
// silent execution and a reasoning agent. A destructive command makes the action destructive.
func AssessActionRisk(class Class, schedule string, isSilent bool, agentTier string, command []string) Risk {
	risk := Risk{Tier: cmp.Or(class.Tier, Normal)}
	if risk.Tier.IsAtLeast(Risky) {
		risk = risk.addReason(class.Tier, "the policy classifies "+class.Pattern+" as "+string(class.Tier))
	}
	raiseTier := func(reason string) {
		risk = risk.addReason(tiers[min(risk.Tier.getRank()+1, len(tiers)-1)], reason)
	}
	schedule = strings.NewReplacer("-", " ", "_", " ").Replace(strings.ToLower(schedule))
	if schedule == "every minute" || schedule == "every hour" || schedule == "hourly" {
		raiseTier("it runs " + schedule)
	}
	if isSilent {
		raiseTier("it runs silently")
	}
	if strings.EqualFold(agentTier, "reasoning") {
		raiseTier("a reasoning agent runs it")
	}
	return risk.addHazards(shell.ListCommandHazards(command))
}

// FileChange is a file that a change adds, edits or deletes. A rename is a deletion and an addition.
type FileChange struct {
	// Path is relative to the repository root, with forward slashes.
	Path      string
	IsDeleted bool
}

// AssessChangeRisk ranks a change by the files that configure agents: skills, instructions, settings,
// hooks and the policy. Writing one is risky, deleting one is destructive, and any other change is normal.
func AssessChangeRisk(changes []FileChange) Risk {
	var written, deleted []string
	for _, change := range changes {
		kind := classifyAgentFile(strings.ToLower(change.Path))
		switch {
		case kind == "":
		case change.IsDeleted:
			deleted = append(deleted, "it deletes "+kind+": "+change.Path)
		default:
			written = append(written, "it changes "+kind+": "+change.Path)
		}
	}
	return Risk{Tier: Normal}.addFileReasons(Destructive, "deletes", deleted).addFileReasons(Risky, "changes", written)
}

// addFileReasons adds the first five reasons in sorted order, and a count of the rest.
func (r Risk) addFileReasons(tier Tier, verb string, reasons []string) Risk {
	const maxShown = 5
	slices.Sort(reasons)
	if omittedCount := len(reasons) - maxShown; omittedCount > 0 {
		reasons = append(reasons[:maxShown], "it "+verb+" "+finding.FormatCount(omittedCount, "more such file"))
	}
	for _, reason := range reasons {
		r = r.addReason(tier, reason)
	}
	return r
}

var (
	instructionFiles = []string{
		"agents.md", "agents.override.md", "claude.md", "claude.local.md", "gemini.md", "qwen.md", "copilot-instructions.md",
		".cursorrules", ".windsurfrules", ".clinerules", ".goosehints", ".roomodes",
	}
	settingsFiles    = []string{".mcp.json", "opencode.json", "opencode.jsonc", ".aider.conf.yml"}
	agentDirectories = []string{
		".claude", ".claude-plugin", ".codex", ".gemini", ".qwen", ".cursor", ".windsurf", ".opencode", ".agents",
		".clinerules", ".roo", ".kiro", ".continue", ".amazonq", ".junie",
		".github/instructions", ".github/prompts", ".github/agents", ".github/chatmodes", ".github/skills", ".github/hooks",
		".ai/repo/skills", ".ai/repo/rules", ".ai/repo/prompts",
	}
)

// classifyAgentFile describes how a lower-case path configures agents, or returns "" if it does not.
func classifyAgentFile(file string) string {
	isUnder := func(directory string) bool { return strings.Contains("/"+file, "/"+directory+"/") }
	isAgentFile := slices.ContainsFunc(agentDirectories, isUnder)
	name := path.Base(file)
	switch {
	case file == Path:
		return "the policy"
	case name == "skill.md" || isAgentFile && isUnder("skills"):
		return "an agent's skill"
	case isUnder(".githooks") || isUnder(".husky") || isAgentFile && (isUnder("hooks") || name == "hooks.json"):
		return "a hook"
	case slices.Contains(settingsFiles, name) || isAgentFile && (strings.HasPrefix(name, "settings.") || strings.HasPrefix(name, "config.")):
		return "an agent's settings"
	case isAgentFile && name != ".gitignore" || slices.Contains(instructionFiles, name):
		return "an agent's instructions"
	}
	return ""
}
