package agents_test

import (
	"strings"
	"testing"

	"majordomus/usage/agents"
)

func TestTable_DescriptorsAreComplete(t *testing.T) {
	seen := map[string]bool{}
	for descriptor := range agents.All() {
		name := descriptor.Name
		if name == "" || descriptor.DisplayName == "" || seen[name] {
			t.Errorf("%q: expected a unique Name and a DisplayName", name)
		}
		seen[name] = true
		if signatures := strings.Join(descriptor.CommitSignatures, ""); signatures != strings.ToLower(signatures) {
			t.Errorf("%s: expected lower-case CommitSignatures", name)
		}
		if logs := descriptor.Logs; logs != nil && (logs.Name != name || logs.ListRoots == nil || logs.IsLog == nil) {
			t.Errorf("%s: expected Logs to have the agent's Name, ListRoots and IsLog", name)
		}
		if descriptor.Logs != nil && descriptor.Logs.ReadRetention != nil && descriptor.RetentionSetting == "" {
			t.Errorf("%s: ReadRetention requires a RetentionSetting", name)
		}
		if hooks := descriptor.Hooks; hooks != nil && (hooks.SettingsPath == "" || hooks.ListSessionLogs == nil && hooks.FormatPlugin == nil || hooks.Deny == nil) {
			t.Errorf("%s: expected Hooks to have SettingsPath, Deny, and ListSessionLogs unless it is a plugin", name)
		}
		if telemetry := descriptor.Telemetry; telemetry != nil && (telemetry.Matches == nil || telemetry.Parse == nil) {
			t.Errorf("%s: expected Telemetry to have Matches and Parse", name)
		}
	}
}

func TestListSources_HeuristicSourcesAreLast(t *testing.T) {
	sources := agents.ListSources()
	for i := 1; i < len(sources); i++ {
		if sources[i-1].IsHeuristic && !sources[i].IsHeuristic {
			t.Errorf("heuristic source %s precedes %s", sources[i-1].Name, sources[i].Name)
		}
	}
}
