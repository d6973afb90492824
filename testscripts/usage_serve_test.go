package testscripts

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"majordomus/usage"
)

// usageServer is a "majordomus usage serve" process on a free loopback port.
type usageServer struct {
	repo   *testRepo
	cmd    *exec.Cmd
	url    string
	stderr bytes.Buffer
}

func startUsageServer(repo *testRepo) *usageServer {
	if runtime.GOOS == "windows" {
		repo.t.Skip("Windows cannot send signals to a process")
	}
	server := &usageServer{repo: repo, cmd: repo.buildCommand("majordomus", "usage", "serve", "--listen", "127.0.0.1:0")}
	server.cmd.Stderr = &server.stderr
	stdout, err := server.cmd.StdoutPipe()
	repo.requireNoError(err)
	repo.requireNoError(server.cmd.Start())
	repo.t.Cleanup(func() { _ = server.cmd.Process.Kill() })
	firstLine, err := bufio.NewReader(stdout).ReadString('\n')
	repo.requireNoError(err)
	server.url = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(firstLine)
	return server
}

// postExport sends an OTLP export. The suffix of fileName gives its signal, encoding and compression, as in "logs.pb.gz".
func (s *usageServer) postExport(fileName string, body []byte) {
	s.repo.t.Helper()
	fileName, isCompressed := strings.CutSuffix(fileName, ".gz")
	parts := strings.Split(fileName, ".")
	signal := parts[len(parts)-2]
	encoding := parts[len(parts)-1]
	request, err := http.NewRequest(http.MethodPost, s.url+"/v1/"+signal, bytes.NewReader(body))
	s.repo.requireNoError(err)
	request.Header.Set("Content-Type", map[string]string{"json": "application/json", "pb": "application/x-protobuf"}[encoding])
	if isCompressed {
		request.Header.Set("Content-Encoding", "gzip")
	}
	response, err := new(http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	s.repo.requireNoError(err)
	s.repo.requireNoError(response.Body.Close())
	if response.StatusCode != http.StatusOK {
		s.repo.t.Fatalf("POST %s returned %s", fileName, response.Status)
	}
}

func (s *usageServer) stop(signal os.Signal) {
	s.repo.requireNoError(s.cmd.Process.Signal(signal))
	if err := s.cmd.Wait(); err != nil && signal != os.Kill {
		s.repo.t.Fatalf("usage serve failed: %v\n%s", err, &s.stderr)
	}
}

// formatTelemetryEvent returns Claude Code's OTLP/JSON log export for one request.
func formatTelemetryEvent(session, task, requestID, timestamp string, tokens usage.Tokens) []byte {
	formatAttributes := func(keysAndValues ...string) string {
		var attributes []string
		for i := 0; i < len(keysAndValues); i += 2 {
			attributes = append(attributes, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, keysAndValues[i], keysAndValues[i+1]))
		}
		return strings.Join(attributes, ",")
	}
	return fmt.Appendf(nil, `{"resourceLogs":[{"resource":{"attributes":[%s]},`+
		`"scopeLogs":[{"logRecords":[{"body":{"stringValue":"claude_code.api_request"},"attributes":[%s]}]}]}]}`,
		formatAttributes("service.name", "claude-code", "majordomus.task", task),
		formatAttributes("event.name", "api_request", "event.timestamp", timestamp, "session.id", session, "request_id", requestID,
			"model", "claude-sonnet-4-5", "prompt", "a private prompt",
			"input_tokens", fmt.Sprint(tokens.Input), "output_tokens", fmt.Sprint(tokens.Output)))
}

// formatTranscriptLine returns Claude Code's transcript line for one request.
func formatTranscriptLine(dir, session, requestID, timestamp string, tokens usage.Tokens) string {
	return fmt.Sprintf(`{"type":"assistant","cwd":%q,"sessionId":%q,"timestamp":%q,"requestId":%q,"message":{"id":"msg_%[4]s",`+
		`"model":"claude-sonnet-4-5","stop_reason":"end_turn","usage":{"input_tokens":%d,"output_tokens":%d}}}`+"\n",
		dir, session, timestamp, requestID, tokens.Input, tokens.Output)
}

func TestUsageServe_AcknowledgedEventSurvivesKill(t *testing.T) {
	repo := newTestRepo(t, "2027-03-01T09:00:00Z")
	tokens := usage.Tokens{Input: 100, Output: 7}
	server := startUsageServer(repo)
	server.postExport("logs.json", formatTelemetryEvent("s1", "I0002", "r1", repo.now, tokens))
	server.stop(os.Kill)
	repo.expectRequests(requestsByTask{"I0002": {tokens}})
	store, err := os.ReadFile(filepath.Join(repo.dir, ".git/majordomus/store.db"))
	repo.requireNoError(err)
	if bytes.Contains(store, []byte("private")) {
		t.Error("store.db contains the prompt")
	}
}

func TestUsageServe_AttributesByTaskOrSession(t *testing.T) {
	const timestamp = "2027-03-01T09:10:00Z"
	repo := newTestRepo(t, "2027-03-01T09:00:00Z")
	server := startUsageServer(repo)
	repo.createBranchAt("2027-03-01T09:05:00Z", "I0002-checkout")
	for i, event := range []struct{ session, task string }{
		{"local", ""}, {"local", ""}, {"foreign", ""}, {"unknown", "OTHER-1"}, {"declared", "I0003"},
	} {
		tokens := usage.Tokens{Input: int64(i + 1)}
		server.postExport("logs.json", formatTelemetryEvent(event.session, event.task, fmt.Sprint("r", i), timestamp, tokens))
	}
	repo.expectRequests(requestsByTask{"I0003": {{Input: 5}}})

	// The transcripts show that one session ran in this repository and the other did not.
	localLine := formatTranscriptLine(repo.dir, "local", "r0", timestamp, usage.Tokens{Input: 1})
	foreignLine := formatTranscriptLine(repo.dir+"2", "foreign", "r2", timestamp, usage.Tokens{Input: 3})
	repo.writeFile(filepath.Join(repo.home, ".claude/projects/a/local.jsonl"), localLine)
	repo.writeFile(filepath.Join(repo.home, ".claude/projects/b/foreign.jsonl"), foreignLine)
	repo.importUsage("--all")
	server.postExport("logs.json", formatTelemetryEvent("local", "", "r5", timestamp, usage.Tokens{Input: 6}))
	server.postExport("logs.json", formatTelemetryEvent("foreign", "I0003", "r6", timestamp, usage.Tokens{Input: 7}))
	server.stop(syscall.SIGTERM)
	repo.expectRequests(requestsByTask{"I0002": {{Input: 1}, {Input: 2}, {Input: 6}}, "I0003": {{Input: 5}}})
	if expected := "received 6 requests; skipped 1 from other directories"; !strings.Contains(server.stderr.String(), expected) {
		t.Errorf("stderr is %q, expected it to contain %q", &server.stderr, expected)
	}

	repo.runCommand("majordomus", "usage", "assign", "unknown", "I0003")
	repo.expectRequests(requestsByTask{"I0002": {{Input: 1}, {Input: 2}, {Input: 6}}, "I0003": {{Input: 4}, {Input: 5}}})
}

func TestUsageServe_InvalidEventMakesVerdictUnsure(t *testing.T) {
	repo := newTestRepo(t, "2027-03-01T09:00:00Z")
	repo.createBranchAt("2027-03-01T09:05:00Z", "I0002-checkout")
	repo.now = "2027-03-01T09:10:00Z"
	server := startUsageServer(repo)
	server.postExport("logs.json", formatTelemetryEvent("s1", "", "r1", repo.now, usage.Tokens{Input: -1}))
	server.stop(os.Interrupt)
	brief := repo.runCommand("majordomus", "brief")
	if !bytes.Contains(brief, []byte("unread_usage")) || !strings.Contains(server.stderr.String(), "could not be parsed") {
		t.Errorf("the invalid event was not reported\nusage serve: %q\nbrief:\n%s", &server.stderr, brief)
	}
}

func TestUsageServe_CoversOnlyItsUptime(t *testing.T) {
	repo := newTestRepo(t, "2027-03-01T09:00:00Z")
	repo.createBranchAt("2027-03-01T09:05:00Z", "I0002-checkout")
	server := startUsageServer(repo)
	server.postExport("logs.json", formatTelemetryEvent("s1", "I0002", "r1", repo.now, usage.Tokens{Input: 5}))
	server.stop(os.Interrupt)
	for _, step := range []struct{ now, expected string }{
		{"2027-03-01T09:30:00Z", `"within"`}, {"2027-03-01T15:00:00Z", `"coverage_gap"`},
	} {
		repo.now = step.now
		repo.writeFile(filepath.Join(repo.dir, "cart.txt"), repo.now)
		repo.importUsage()
		repo.runCommand("git", "add", "-A")
		repo.runCommand("git", "commit", "-qm", "Cart")
		result := repo.runCommand("majordomus", "check", "--json")
		if !bytes.Contains(result, []byte(step.expected)) {
			t.Errorf("check at %s does not contain %s:\n%s", repo.now, step.expected, result)
		}
	}
}
