package testscripts

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"

	"majordomus/internal/cli"
	"majordomus/internal/hooks/agenthook"
	"majordomus/ledger"
)

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	exitOnError(err)
	return value
}

type hookEvent struct {
	Name           string            `json:"hook_event_name"`
	Dir            string            `json:"cwd"`
	TranscriptPath string            `json:"transcript_path"`
	SessionID      string            `json:"session_id"`
	AgentID        string            `json:"agent_id,omitempty"`
	ToolName       string            `json:"tool_name,omitempty"`
	Source         string            `json:"source,omitempty"`
	ToolInput      map[string]string `json:"tool_input,omitempty"`
}

// send-hook-event AGENT EVENT [TOOL FIELD LINE...] calls "majordomus hook AGENT" as the agent would. The hook runs in $HOME,
// so it must locate the repository from the event. The session id is $SESSION, or else the base name of $TRANSCRIPT.
// $SUBAGENT is the id of the calling sub-agent, if any, and $SOURCE the reason for a SessionStart event.
func sendHookEvent() {
	transcriptPath := os.Getenv("TRANSCRIPT")
	event := hookEvent{
		Name: os.Args[2], Dir: must(os.Getwd()), TranscriptPath: transcriptPath, AgentID: os.Getenv("SUBAGENT"), Source: os.Getenv("SOURCE"),
		SessionID: cmp.Or(os.Getenv("SESSION"), strings.TrimSuffix(filepath.Base(transcriptPath), ".jsonl")),
	}
	if len(os.Args) > 3 {
		event.ToolName = os.Args[3]
		event.ToolInput = map[string]string{os.Args[4]: strings.Join(os.Args[5:], "\n")}
	}
	os.Exit(cli.Run(cli.Process{
		Args: []string{"hook", os.Args[1]}, Environ: os.Environ(), Dir: os.Getenv("HOME"),
		Stdin: bytes.NewReader(must(json.Marshal(event))), Stdout: os.Stdout, Stderr: os.Stderr,
	}))
}

// edit-agent-settings install|uninstall|installed AGENT calls that agenthook function on the current directory, and prints
// its results.
func editAgentSettings() {
	if os.Args[1] == "installed" {
		fmt.Println(must(agenthook.IsInstalled(agenthook.Scope{Root: "."}, os.Args[2])))
		return
	}
	edit := agenthook.Install
	if os.Args[1] == "uninstall" {
		edit = agenthook.Uninstall
	}
	path, changed, err := edit(agenthook.Scope{Root: must(os.Getwd())}, os.Args[2])
	exitOnError(err)
	fmt.Println(path, changed)
}

// fake-agent STEP... imitates Claude Code. It executes the steps in order:
//
//	log=N                       append a request with N input tokens to the transcript
//	stream=N                    print such a request as headless mode does, without logging it
//	model=M, session=S, dir=D   set that field for the following requests
//	print=TEXT                  print TEXT
//	read-line                   read a line from standard input and echo it
//	exit=N                      exit with code N
//	ignore-sigterm              ignore SIGTERM
//	start-child                 start a process that ignores SIGTERM and keeps standard error open
//	hang                        sleep for a minute, then fail with "nothing stopped me"
func runFakeAgent() {
	fields := map[string]string{"model": "claude-sonnet-4-5", "session": "run-" + rand.Text(), "dir": must(os.Getwd())}
	now := os.Getenv("MAJORDOMUS_NOW")
	for _, step := range os.Args[1:] {
		name, value, _ := strings.Cut(step, "=")
		message := fmt.Sprintf(`"message":{"id":"msg_%s","model":%q,"role":"assistant","stop_reason":"end_turn",`+
			`"usage":{"input_tokens":%s,"output_tokens":0}}`, rand.Text(), fields["model"], value)
		switch name {
		case "log":
			path := filepath.Join(os.Getenv("HOME"), ".claude", "projects", "fake", fields["session"]+".jsonl")
			line := fmt.Sprintf(`{"type":"assistant","cwd":%q,"sessionId":%q,"timestamp":%q,%s}`, fields["dir"], fields["session"], now, message)
			exitOnError(appendFile(path, line+"\n"))
		case "stream":
			fmt.Printf(`{"type":"assistant","parent_tool_use_id":null,"session_id":%q,"timestamp":%q,%s}`+"\n", fields["session"], now, message)
		case "print":
			fmt.Println(value)
		case "read-line":
			must(fmt.Scanln(&value))
			fmt.Println("heard", value)
		case "exit":
			os.Exit(must(strconv.Atoi(value)))
		case "ignore-sigterm":
			signal.Ignore(syscall.SIGTERM)
		case "start-child":
			child := exec.Command(os.Args[0], "ignore-sigterm", "print=ready", "hang")
			child.Stderr = os.Stderr
			stdout := must(child.StdoutPipe())
			exitOnError(child.Start())
			must(stdout.Read(make([]byte, 1))) // wait until the child ignores SIGTERM
		case "hang":
			time.Sleep(time.Minute)
			log.Fatal("nothing stopped me")
		default:
			fields[name] = value
		}
	}
}

// run-concurrently N DIR[,DIR...] ARG... starts N majordomus processes at once, assigning the directories round-robin, and
// prints how many exited with each code.
func runConcurrently() {
	cmds := make([]*exec.Cmd, must(strconv.Atoi(os.Args[1])))
	dirs := strings.Split(os.Args[2], ",")
	for i := range cmds {
		cmds[i] = exec.Command("majordomus", os.Args[3:]...)
		cmds[i].Dir = dirs[i%len(dirs)]
		cmds[i].Stderr = os.Stderr
		exitOnError(cmds[i].Start())
	}
	countByExitCode := map[int]int{}
	for _, cmd := range cmds {
		_ = cmd.Wait() // a failure is counted by its exit code
		countByExitCode[cmd.ProcessState.ExitCode()]++
	}
	for _, exitCode := range slices.Sorted(maps.Keys(countByExitCode)) {
		fmt.Printf("%d ended with %d\n", countByExitCode[exitCode], exitCode)
	}
}

// run-in-terminal FILE drives an interactive bash on a pseudo-terminal. Each line of FILE is "send TEXT" or "expect TEXT",
// where TEXT is a Go string literal.
func runInTerminal() {
	terminal := must(pty.Start(exec.Command("bash", "--norc", "--noprofile", "-i")))
	time.AfterFunc(time.Minute, func() { log.Fatal("run-in-terminal timed out after one minute") })
	reader := bufio.NewReader(terminal)
	for line := range strings.Lines(string(must(os.ReadFile(os.Args[1])))) {
		action, literal, _ := strings.Cut(strings.TrimSpace(line), " ")
		text := must(strconv.Unquote(literal))
		if action == "send" {
			must(terminal.WriteString(text))
			continue
		}
		for output := ""; !strings.HasSuffix(output, text); {
			character := string(must(reader.ReadByte()))
			output += character
			fmt.Print(character)
		}
	}
}

// print-digest FILE prints the digest that a segment with the content of FILE has in its name.
func printDigest() { fmt.Println(ledger.Digest(must(os.ReadFile(os.Args[1])))) }
