package agenthook

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/usage/agents/agent"

	"majordomus/internal/app"
	"majordomus/usage/agents"
)

// recording contains the hook events and the home directory of a real agent's session.
type recording struct {
	*testing.T
	agent, dir string
	env        app.Env
}

// loadRecording copies an agent's recorded home directory next to a new repository with policy.
func loadRecording(t *testing.T, agent, policy string) recording {
	data := os.Getenv("MAJORDOMUS_CONFORMANCE")
	if data == "" {
		t.Skip("MAJORDOMUS_CONFORMANCE is not set")
	}
	r := recording{t, agent, filepath.Join(data, "agents", agent), newTestEnv(t, policy)}
	r.env.Environ = append(r.env.Environ, "MAJORDOMUS_NOW=2027-01-02T18:00:00Z")
	r.env.Warn = func(message string) { t.Error(message) }
	err := fs.WalkDir(os.DirFS(r.dir), "home", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			writeFile(t, filepath.Join(r.env.Dir, "..", path), r.readFile(path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r recording) readFile(path string) string {
	data, err := os.ReadFile(filepath.Join(r.dir, path))
	if err != nil {
		r.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "/home/dev", filepath.ToSlash(filepath.Dir(r.env.Dir)))
}

func decodeJSON[T any](t *testing.T, text string) (value T) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err, text)
	}
	return value
}

func (r recording) readEvents(path string) (events []string) {
	for line := range strings.Lines(r.readFile(path)) {
		events = append(events, string(decodeJSON[struct{ Stdin json.RawMessage }](r.T, line).Stdin))
	}
	return events
}

func (r recording) sendEvent(event string) (stdout string, code int) {
	var out, errs bytes.Buffer
	r.env.Stdin, r.env.Stdout, r.env.Stderr = strings.NewReader(event), &out, &errs
	if code = HandleEvent(r.agent, false, r.env); code == 0 && errs.Len() > 0 {
		r.Errorf("%s: %s", event, &errs)
	}
	return out.String(), code
}

// extractFields returns the fields of a response, with free-text values replaced by "text".
func extractFields(t *testing.T, answer string) map[string]string {
	fields := map[string]string{}
	if !strings.HasPrefix(answer, "{") {
		return fields
	}
	for name, value := range decodeJSON[map[string]json.RawMessage](t, answer) {
		switch name {
		case "hookSpecificOutput":
			maps.Copy(fields, extractFields(t, string(value)))
		case "continue", "decision", "permissionDecision", "hookEventName":
			fields[name] = string(value)
		case "systemMessage": // Shown only to the user.
		default:
			fields[name] = "text"
		}
	}
	return fields
}

// Each response has the same fields as a recorded response that had the expected effect.
func TestConformance_ResponsesMatchRecordedContracts(t *testing.T) {
	type effect struct {
		Requests     int  `json:"model_requests"`
		ToolRan      bool `json:"tool_ran"`
		ReachedModel bool `json:"hook_text_reached_model"`
	}
	type trial struct {
		effect
		Answer struct {
			Event  string
			Stdout json.RawMessage
			Exit   int
		} `json:"hook_answer"`
	}
	notified, stopped, noRequest := effect{2, true, true}, effect{Requests: 1}, effect{}
	for _, test := range []struct {
		agent, mode, event string
		expected           effect
		// untestedFields are documented by the agent but absent from every recorded trial.
		untestedFields []string
	}{
		{"claude-code", "warn", "SessionStart", notified, nil},
		{"claude-code", "warn", "UserPromptSubmit", notified, nil},
		{"claude-code", "warn", "PreToolUse", notified, nil},
		{"claude-code", "refuse", "PreToolUse", stopped, nil},
		{"claude-code", "refuse", "UserPromptSubmit", noRequest, nil},
		{"claude-code", "refuse", "TaskCompleted", effect{3, false, true}, nil},
		{"gemini-cli", "warn", "SessionStart", notified, nil},
		{"gemini-cli", "refuse", "BeforeModel", noRequest, nil},
		{"gemini-cli", "refuse", "BeforeTool", stopped, []string{"decision", "reason"}},
	} {
		t.Run(test.agent+"/"+test.mode+"/"+test.event, func(t *testing.T) {
			r := loadRecording(t, test.agent, "budgets: {mode: "+test.mode+", global: {daily_tokens: 1000}}")
			r.sendEvent(r.readEvents("hooks.jsonl")[0]) // the session starts, and every log is read
			var input string
			for _, text := range r.readEvents("hook-contract/stdin.jsonl") {
				if decodeJSON[agent.HookInput](t, text).EventName == test.event {
					input = text
				}
			}
			stdout, code := r.sendEvent(input)
			actualFields := extractFields(t, stdout)
			for _, name := range test.untestedFields {
				delete(actualFields, name)
			}
			for _, trial := range decodeJSON[[]trial](t, r.readFile("hook-contract/contract.json")) {
				if a := trial.Answer; a.Event == test.event && a.Exit == code && maps.Equal(extractFields(t, string(a.Stdout)), actualFields) && trial.effect == test.expected {
					return
				}
			}
			t.Errorf("no recorded answer like this had the effect %+v: exit %d, %s", test.expected, code, stdout)
		})
	}
}

func (r recording) countSavedTokens() int64 {
	r.env.Environ = append(r.env.Environ, "HOME="+r.TempDir())
	repo, err := app.Open(r.env)
	if err != nil {
		r.Fatal(err)
	}
	defer repo.Close()
	evaluation, err := app.BuildStatusLine(repo, "")
	if err != nil {
		r.Fatal(err)
	}
	return evaluation.Verdicts[0].Consumed.IntPart()
}

// A recorded session saves all usage in its logs, including sub-agents. In warn mode no response blocks anything.
func TestConformance_RecordedSessionsSaveAllUsage(t *testing.T) {
	for _, agentName := range []string{"claude-code", "gemini-cli"} {
		t.Run(agentName, func(t *testing.T) {
			const policy = "budgets: {global: {daily_tokens: 1000}}"
			r, fullScan := loadRecording(t, agentName, policy), loadRecording(t, agentName, policy)
			fullScan.sendEvent(fullScan.readEvents("hooks.jsonl")[0])
			for _, text := range r.readEvents("hooks.jsonl") {
				if decodeJSON[agent.HookInput](t, text).EventName == "SessionStart" {
					continue // it would read every log
				}
				stdout, code := r.sendEvent(text)
				fields := extractFields(t, stdout)
				delete(fields, "hookEventName")
				if code != 0 || len(fields) > 0 && !maps.Equal(fields, map[string]string{"additionalContext": "text"}) {
					t.Errorf("%s: exit %d, %s", text, code, stdout)
				}
			}
			if saved, all := r.countSavedTokens(), fullScan.countSavedTokens(); saved != all || saved == 0 {
				t.Errorf("saved %d tokens of %d", saved, all)
			}
		})
	}
}

// Codex's hooks were not recorded, so the event is synthetic. The logs are real.
func TestConformance_CodexFindsSubAgentAndNeverStopsTurn(t *testing.T) {
	const session = "01a2d762-edb7-7463-9fa1-546c4eece211"
	r := loadRecording(t, "codex", "budgets: {mode: refuse, global: {daily_tokens: 1000}}")
	logs, _ := filepath.Glob(filepath.Join(r.env.Home().Dir, ".codex/sessions/*/*/*/*"+session+".jsonl"))
	e := agent.HookInput{EventName: "PreToolUse", Session: session, Transcript: logs[0], Dir: r.env.Dir, Tool: "Bash"}
	input, _ := json.Marshal(e)
	stdout, _ := r.sendEvent(string(input))
	expected := map[string]string{"hookEventName": `"PreToolUse"`, "permissionDecision": `"deny"`, "permissionDecisionReason": "text"}
	if !maps.Equal(extractFields(t, stdout), expected) {
		t.Errorf("answered %s", stdout)
	}
	if found := agents.Find("codex").Hooks.ListSessionLogs(e.Transcript, e.Session, os.DirFS); len(found) != 2 || !strings.Contains(found[1], "01a2d763-0272") {
		t.Errorf("the session's logs are %q", found)
	}
}
