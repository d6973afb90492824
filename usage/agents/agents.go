// Package agents is the table of supported coding agents. To add an agent, write a
// package that defines its [agent.Descriptor] and add one line to the table.
package agents

import (
	"iter"
	"slices"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/claude"
	"majordomus/usage/agents/cline"
	"majordomus/usage/agents/codex"
	"majordomus/usage/agents/copilotcli"
	"majordomus/usage/agents/copilotvscode"
	"majordomus/usage/agents/cursor"
	"majordomus/usage/agents/gemini"
	"majordomus/usage/agents/kilo"
	"majordomus/usage/agents/opencode"
	"majordomus/usage/agents/pi"
	"majordomus/usage/agents/qwen"
)

// table must contain only data that the compiler initializes statically, because
// the program starts before each of an agent's tool calls.
var table = []*agent.Descriptor{
	&claude.Descriptor,
	&codex.Descriptor,
	&gemini.Descriptor,
	{Name: "gemini-code-assist", DisplayName: "Gemini", CommitSignatures: []string{"gemini-code-assist"}},
	&opencode.Descriptor,
	&copilotcli.Descriptor,
	&copilotvscode.Descriptor,
	&cursor.Descriptor,
	&pi.Descriptor,
	&qwen.Descriptor,
	&cline.Descriptor,
	&kilo.Descriptor,
	{
		Name: "copilot", DisplayName: "Copilot", CommitSignatures: []string{"copilot@users.noreply.github.com"},
		ImportAdvice: "for Copilot CLI or Copilot in VS Code, run majordomus usage import where it ran, and commit the files that it writes\n" +
			"Copilot's cloud agent and review suggestions report no token counts",
	},
	{Name: "aider", DisplayName: "aider", CommitSignatures: []string{"@aider.chat"}},
	{Name: "amp", DisplayName: "Amp", CommitSignatures: []string{"amp@ampcode.com"}},
	{Name: "devin", DisplayName: "Devin", CommitSignatures: []string{"devin-ai-integration"}},
}

// All yields every agent in table order. The descriptors must not be modified.
func All() iter.Seq[*agent.Descriptor] { return slices.Values(table) }

// Find returns the agent named name, or the zero Descriptor, which supports nothing.
func Find(name string) agent.Descriptor {
	for _, descriptor := range table {
		if descriptor.Name == name {
			return *descriptor
		}
	}
	return agent.Descriptor{}
}

// ListWithLogs returns the agents whose logs are discovered automatically.
func ListWithLogs() []*agent.Descriptor {
	return slices.DeleteFunc(slices.Clone(table), func(d *agent.Descriptor) bool { return d.Logs == nil })
}

// ListNamesWithLogs returns the names of [ListWithLogs].
func ListNamesWithLogs() (names []string) {
	for _, descriptor := range ListWithLogs() {
		names = append(names, descriptor.Name)
	}
	return names
}

// ListSources returns the parsers of all agents in the order of format detection: preferred ones first, and heuristic ones last.
func ListSources() []*usage.Source {
	var preferred, exact, heuristic []*usage.Source
	for _, descriptor := range table {
		for _, source := range append([]*usage.Source{descriptor.Logs}, descriptor.Imports...) {
			switch {
			case source == nil:
			case source.IsPreferred:
				preferred = append(preferred, source)
			case source.IsHeuristic:
				heuristic = append(heuristic, source)
			default:
				exact = append(exact, source)
			}
		}
	}
	return slices.Concat(preferred, exact, heuristic)
}
