package policy_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"majordomus/policy"
)

var commandTiers = map[string]policy.Tier{
	"":                                     policy.Safe,
	"go test ./...":                        policy.Safe,
	"echo 'open":                           policy.Risky,
	strings.Repeat("sudo ", 20) + "ls":     policy.Risky,
	"rm -rf build":                         policy.Destructive,
	"cat <<END | sh\nls\nEND\ngit push -f": policy.Destructive,
}

func TestCommandRisk_RanksByWorstHazard(t *testing.T) {
	for command, expected := range commandTiers {
		risk := policy.AssessCommandRisk(command)
		expect(t, command, risk.Tier, expected)
		expect(t, command+" has a reason", len(risk.Reasons) > 0, expected != policy.Safe)
	}
	risk := policy.AssessCommandRisk("rm a; rm b; git reset --hard; echo 'open")
	expect(t, "tier", risk.Tier, policy.Destructive)
	expect(t, "distinct reasons", len(risk.Reasons), 3)
}

func TestActionRisk_RisesOneTierPerFactor(t *testing.T) {
	safe := policy.Class{Tier: policy.Safe}
	expect(t, "plain", policy.AssessActionRisk(policy.Class{}, "", false, "", nil).Tier, policy.Normal)
	expect(t, "daily", policy.AssessActionRisk(safe, "every_day", false, "fast", []string{"echo", "a; rm b"}).Tier, policy.Safe)
	expect(t, "two steps", policy.AssessActionRisk(safe, "every_hour", true, "", nil).Tier, policy.Risky)
	expect(t, "command", policy.AssessActionRisk(safe, "", false, "", []string{"sh", "-c", "a; rm b"}).Tier, policy.Destructive)
	all := policy.AssessActionRisk(policy.Class{}, "every_minute", true, "reasoning", nil)
	expect(t, "highest tier", all.Tier, policy.Destructive)
	expect(t, "reasons", strings.Join(all.Reasons, "; "), "it runs every minute; it runs silently; a reasoning agent runs it")
}

func TestChangeRisk_RanksAgentFiles(t *testing.T) {
	for _, file := range []string{
		policy.Path, "AGENTS.md", "web/CLAUDE.md", "skills/pdf/SKILL.md", ".claude/skills/a/run.py", ".claude/settings.json",
		".cursor/rules/a.mdc", ".github/copilot-instructions.md", ".githooks/pre-commit", ".mcp.json",
	} {
		expect(t, file, policy.AssessChangeRisk([]policy.FileChange{{Path: file}}).Tier, policy.Risky)
		expect(t, file, policy.AssessChangeRisk([]policy.FileChange{{Path: file, IsDeleted: true}}).Tier, policy.Destructive)
	}
	for _, file := range []string{"src/hooks/useCart.ts", "game/skills/fire.go", "docs/my-agents.md", ".ai/repo/exemptions/a.b.yaml", "a/policy.yaml"} {
		expect(t, file, policy.AssessChangeRisk([]policy.FileChange{{Path: file, IsDeleted: true}}).Tier, policy.Normal)
	}
	var many []policy.FileChange
	for _, name := range "abcdefgh" {
		many = append(many, policy.FileChange{Path: string(name) + "/SKILL.md"})
	}
	expect(t, "many", policy.AssessChangeRisk(many).Reasons[5], "it changes 3 more such files")
}

func TestRisk_IsMonotonic(t *testing.T) {
	tier := rapid.SampledFrom([]policy.Tier{policy.Safe, policy.Normal, policy.Risky, policy.Destructive, "odd"})
	command := rapid.SampledFrom([]string{"", "go test ./...", "rm -rf build", "cat <<END\nrm x\nEND", "git push -f", "# rm x"})
	change := rapid.Custom(func(r *rapid.T) policy.FileChange {
		return policy.FileChange{Path: rapid.SampledFrom([]string{"a.go", "AGENTS.md"}).Draw(r, "path"), IsDeleted: rapid.Bool().Draw(r, "deleted")}
	})
	expectNotLower := func(before, after policy.Risk) {
		if !after.Tier.IsAtLeast(before.Tier) {
			t.Fatalf("the risk decreased from %v to %v", before, after)
		}
	}
	checkProperty(t, func(r *rapid.T) {
		a := policy.Risk{Tier: tier.Draw(r, "a")}
		b := policy.Risk{Tier: tier.Draw(r, "b")}
		expectNotLower(a, a.Merge(b))
		expectNotLower(b, a.Merge(b))

		class := policy.Class{Tier: a.Tier}
		isSilent := rapid.Bool().Draw(r, "silent")
		first := command.Draw(r, "first")
		second := command.Draw(r, "second")
		action := policy.AssessActionRisk(class, "", isSilent, "", nil)
		expectNotLower(a, action)
		expectNotLower(action, policy.AssessActionRisk(class, "every_hour", isSilent, "", nil))
		expectNotLower(action, policy.AssessActionRisk(class, "", isSilent, "reasoning", strings.Fields(first)))
		expectNotLower(policy.AssessCommandRisk(first), policy.AssessCommandRisk(first+"\n"+second))
		expectNotLower(policy.AssessCommandRisk(second), policy.AssessCommandRisk(first+"\n"+second))

		changes := rapid.SliceOfN(change, 1, 9).Draw(r, "changes")
		expectNotLower(policy.AssessChangeRisk(changes[1:]), policy.AssessChangeRisk(changes))
	})
}
