//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// listRepos returns the columns of the command table that -shapes selects.
func listRepos() []repoSpec {
	repos := []repoSpec{
		smallRepo, largeRepo, largeRepo.withStorage("loose", looseObjects), largeRepo.withStorage("deltas", deepDeltaPack),
		compactedRepo, tenfoldRepo,
	}
	return slices.DeleteFunc(repos, func(repo repoSpec) bool { return !isRepoSelected(repo.name) })
}

// logMegabytes are the columns of the import table.
var logMegabytes = []int{5, 50, 500}

// listLogRepos returns the cells of the import table that -only and -shapes select, as one slice for each non-empty row.
func listLogRepos() (rows [][]logRepo) {
	for _, repo := range slices.Concat([]logRepo{
		{agent: "claude", writeLogs: writeClaudeLogs}, {agent: "codex", writeLogs: writeCodexLogs},
		{agent: "gemini", writeLogs: writeGeminiLogs}, {agent: "opencode", writeLogs: writeOpencodeLogs},
	}, listOtherAgentRepos(), listGatewayRepos()) {
		var row []logRepo
		for _, megabytes := range logMegabytes {
			repo.megabytes = megabytes
			isTooLarge := repo.isDense && megabytes == slices.Max(logMegabytes)
			if !isTooLarge && isRowSelected("import "+repo.agent) && isRepoSelected(repo.getName()) {
				row = append(row, repo)
			}
		}
		if len(row) > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

func prepareWide() {
	for _, repo := range listRepos() {
		repo.generateRepo()
	}
	for _, repo := range slices.Concat(listLogRepos()...) {
		repo.generateLogs()
	}
	for _, clone := range listClones() {
		clone.generateClone()
	}
	for _, home := range listForeignHomes() {
		home.generateHome()
	}
	prepareTeamRows()
	monthlyPolicy := strings.Replace(benchPolicy, "budgets:\n", "budgets:\n  global: {monthly_usd: 100M}\n", 1)
	writeFile(current.getPath("monthly.yaml"), []byte(monthlyPolicy))
}

// commandRow is a row of the command table. Unless it is withoutCache, the warm-up round fills the caches for the timed ones.
type commandRow struct {
	label      string
	newCommand func(liveSession) command
}

// newRow returns a row that runs majordomus with the arguments in commandLine, where ID stands for the active issue.
func newRow(commandLine string) commandRow {
	return commandRow{"`" + commandLine + "`", func(s liveSession) command {
		return s.newCommand(strings.Fields(strings.ReplaceAll(commandLine, "ID", s.repo.getActiveIssue()))...)
	}}
}

func (r commandRow) withLabel(label string) commandRow { return commandRow{label, r.newCommand} }

func (r commandRow) withNewRequest() commandRow {
	return commandRow{r.label + ", one new request", func(s liveSession) command { return r.newCommand(s).withSetup(s.logRequest) }}
}

func (r commandRow) withoutCache() commandRow {
	return commandRow{r.label + ", no cache", func(s liveSession) command { return r.newCommand(s).withoutCache() }}
}

func listCommandRows() []commandRow {
	rows := []commandRow{
		newRow("check").withoutCache(),
		newRow("check --head replan").withLabel("`check` that edits the plan").withoutCache(),
		newRow("check --policy " + current.getPath("monthly.yaml")).withLabel("`check` with a monthly window").withoutCache(),
		newRow("plan validate").withoutCache(),
		newRow("plan ready"),
		newRow("plan status"),
		newRow("plan show ID"),
		newRow("plan next").withoutCache(),
		newRow("plan next"),
		newRow("plan new Next").withOriginalPlan(),
		newRow("plan edit ID --max-cost 900").withOriginalPlan(),
		{"`plan reopen ID`", newReopenCommand},
		{"`hook claude-code`, one new request", func(s liveSession) command { return s.newHookCommand("PreToolUse") }},
		newRow("brief --line").withNewRequest(),
		newRow("brief").withNewRequest(),
		newRow("usage import").withNewRequest(),
		newRow("gate eval.run --cost 1").withNewRequest(),
		{"`finish`", newFinishCommand},
		newRow("hook pre-commit").withNewRequest(),
		{"`hook pre-push`", newPrePushCommand},
		newRow("explain").withNewRequest(),
		newRow("report --month 2026-12"),
		newRow("report"),
	}
	for _, commandLine := range []string{"report --by task", "report --format html", "budget suggest", "budget backtest", "check --all"} {
		rows = append(rows, newRow(commandLine).withoutCache(), newRow(commandLine))
	}
	rows = append(rows, listTeamRows()...)
	return append(rows, newRow("usage export --all"), newRow("ledger log"), newRow("ledger verify"), newRow("doctor"))
}

// newFinishCommand returns a finish that reopens the issue before each run.
func newFinishCommand(s liveSession) command {
	return s.newCommand("finish").withSetup(s.restorePlan)
}

// withOriginalPlan undoes the row's edit of the plan before each run.
func (r commandRow) withOriginalPlan() commandRow {
	return commandRow{r.label, func(s liveSession) command { return r.newCommand(s).withSetup(s.restorePlan) }}
}

func (s liveSession) restorePlan() {
	runGit(s.dir, "checkout", "-q", "--", ".ai/repo/project")
	runGit(s.dir, "clean", "-qf", "--", ".ai/repo/project")
}

// newReopenCommand returns a reopen of the active issue, which is marked as verified before each run.
func newReopenCommand(s liveSession) command {
	issue := s.repo.getActiveIssue()
	return s.newCommand("plan", "reopen", issue).withSetup(func() { s.newCommand("plan", "verify", issue).run(nil) })
}

// newPrePushCommand returns the hook call for the first push of the session's branch.
func newPrePushCommand(s liveSession) command {
	head := strings.TrimSpace(runGit(s.dir, "rev-parse", "HEAD"))
	hook := s.newCommand("hook", "pre-push", "origin", "url")
	hook.stdin = fmt.Sprintf("refs/heads/%s %s refs/heads/%[1]s %040[3]d\n", s.branch, head, 0)
	return hook
}

// measureCommands prints the command table. Each row starts with a session that has logged 200 requests.
func measureCommands() {
	repos := listRepos()
	if len(repos) == 0 {
		return
	}
	columns := []string{"Command"}
	for _, repo := range repos {
		columns = append(columns, repo.name)
	}
	printHeader(columns...)
	for _, row := range listCommandRows() {
		if !isRowSelected(row.label) {
			continue
		}
		results := measureInterleaved(*runCount, func(b build) (commands []command) {
			for _, repo := range repos {
				commands = append(commands, row.newCommand(startSession(b, repo, 200)))
			}
			return commands
		})
		cells := []string{row.label}
		for _, result := range results {
			cells = append(cells, result.String())
		}
		printRow(cells...)
	}
	if isRowSelected("usage serve") {
		cells := []string{"`usage serve`, each export of ten events"}
		for _, repo := range repos {
			cells = append(cells, measureServer(repo).String())
		}
		printRow(cells...)
	}
	fmt.Println()
}

// measureImports prints the import table. Cells that are not selected are empty.
func measureImports() {
	rows := listLogRepos()
	if len(rows) == 0 {
		return
	}
	printHeader("`usage import --all`", "5 MB", "50 MB", "500 MB", "500 MB again")
	for _, repos := range rows {
		largest := repos[len(repos)-1]
		results := measureInterleaved(*runCount, func(b build) (commands []command) {
			for _, repo := range repos {
				commands = append(commands, repo.newFirstImport(b))
			}
			return append(commands, largest.newImport(b))
		})
		cells := make([]string, len(logMegabytes)+1)
		for i, repo := range repos {
			repo.verifyImport()
			cells[slices.Index(logMegabytes, repo.megabytes)] = results[i].String()
		}
		if largest.megabytes == slices.Max(logMegabytes) {
			cells[len(cells)-1] = results[len(repos)].String()
		}
		printRow(append([]string{largest.agent}, cells...)...)
	}
}

const (
	exportCount     = 50
	eventsPerExport = 10
)

// measureServer times how long "usage serve" takes to acknowledge an export.
func measureServer(repo repoSpec) measurement {
	servers := map[build]usageServer{}
	for i, b := range listBuilds() {
		servers[b] = startServer(startSession(b, repo, 0), fmt.Sprint("127.0.0.1:", 4318+i))
	}
	result := measurement{}
	for round := range exportCount {
		for _, b := range orderBuilds(round) {
			result[b] = append(result[b], servers[b].postExport())
		}
	}
	for _, server := range servers {
		check(server.process.Process.Signal(os.Interrupt))
		check(server.process.Wait())
		expectEqual("requests saved by usage serve", server.countSavedRequests(), branchRequestCount+exportCount*eventsPerExport)
	}
	return result
}

// usageServer is a running "usage serve" process.
type usageServer struct {
	liveSession
	address string
	process *exec.Cmd
}

func startServer(session liveSession, address string) usageServer {
	process := session.newCommand("usage", "serve", "--listen", address).newProcess()
	stdout := must(process.StdoutPipe())
	check(process.Start())
	must(bufio.NewReader(stdout).ReadString('\n')) // printed once the server is listening
	return usageServer{liveSession: session, address: address, process: process}
}

// postExport times one OTLP export of eventsPerExport new requests.
func (s usageServer) postExport() sample {
	var records []string
	for range eventsPerExport {
		var attributes []string
		for _, attribute := range [][2]string{
			{"event.name", "api_request"}, {"event.timestamp", now.Add(-time.Minute).Format(timestampLayout)}, {"session.id", "telemetry"},
			{"request_id", "req_" + s.nextID()}, {"model", models[0]}, {"input_tokens", "100"}, {"output_tokens", "10"},
			{"majordomus.task", s.repo.getActiveIssue()},
		} {
			attributes = append(attributes, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, attribute[0], attribute[1]))
		}
		records = append(records, `{"body":{"stringValue":"claude_code.api_request"},"attributes":[`+strings.Join(attributes, ",")+`]}`)
	}
	body := `{"resourceLogs":[{"scopeLogs":[{"logRecords":[` + strings.Join(records, ",") + `]}]}]}`
	start := time.Now()
	response, err := http.Post("http://"+s.address+"/v1/logs", "application/json", strings.NewReader(body))
	check(err)
	defer response.Body.Close()
	must(io.Copy(io.Discard, response.Body))
	expectEqual("HTTP status of usage serve", response.StatusCode, http.StatusOK)
	return sample{milliseconds: time.Since(start).Seconds() * 1000}
}
