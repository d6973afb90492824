package testscripts

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// init-repo DIR creates a repository in DIR, commits the existing files on main, and changes to DIR.
func cmdInitRepo(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.MkdirAll(ts.MkAbs(args[0]), 0o777))
	ts.Check(ts.Chdir(args[0]))
	runGit(ts, "init", "-q")
	commitAll(ts, "Begin")
}

// git ARG... runs git, and advances the clock by one minute before and after it.
func cmdGit(ts *testscript.TestScript, negated bool, args []string) {
	advanceTime(ts, time.Minute)
	if err := ts.Exec("git", args...); (err != nil) != negated {
		ts.Fatalf("git %s: unexpected result: %v", args[0], err)
	}
	advanceTime(ts, time.Minute)
}

func runGit(ts *testscript.TestScript, args ...string) { cmdGit(ts, false, args) }

// commit PARAGRAPH... stages all files and commits them. The paragraphs form the commit message.
func cmdCommit(ts *testscript.TestScript, negated bool, args []string) {
	ts.Check(ts.Exec("git", "add", "-A"))
	cmdGit(ts, negated, []string{"commit", "-q", "--allow-empty", "-m", strings.Join(args, "\n\n")})
}

func commitAll(ts *testscript.TestScript, message string) { cmdCommit(ts, false, []string{message}) }

// resolve-commit VARIABLE REV sets VARIABLE to the commit id of REV.
func cmdResolveCommit(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec("git", "rev-parse", "--verify", args[1]))
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// write-file FILE LINE... replaces FILE, creating its parent directories.
func cmdWriteFile(ts *testscript.TestScript, _ bool, args []string) {
	writeLines(ts, args[0], args[1:]...)
}

func writeLines(ts *testscript.TestScript, name string, lines ...string) {
	ts.Check(writeFile(ts.MkAbs(name), strings.Join(lines, "\n")+"\n"))
}

// replace-text FILE OLD NEW replaces every occurrence of OLD, and fails if there is none.
func cmdReplaceText(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s does not contain %q", args[0], args[1])
	}
	ts.Check(writeFile(ts.MkAbs(args[0]), strings.ReplaceAll(text, args[1], args[2])))
}

// set-time TIME sets the clock of git and majordomus to an RFC 3339 timestamp.
func cmdSetTime(ts *testscript.TestScript, _ bool, args []string) { setTime(ts, args[0]) }

func setTime(ts *testscript.TestScript, now string) {
	for _, name := range clockVariables {
		ts.Setenv(name, now)
	}
}

// advance-time DURATION adds DURATION to the clock.
func cmdAdvanceTime(ts *testscript.TestScript, _ bool, args []string) {
	duration, err := time.ParseDuration(args[0])
	ts.Check(err)
	advanceTime(ts, duration)
}

func advanceTime(ts *testscript.TestScript, duration time.Duration) {
	now, err := time.Parse(time.RFC3339, ts.Getenv("MAJORDOMUS_NOW"))
	ts.Check(err)
	setTime(ts, now.Add(duration).Format(time.RFC3339))
}

// expect-exit CODE PROGRAM ARG... runs PROGRAM, and fails unless it exits with CODE.
func cmdExpectExit(ts *testscript.TestScript, _ bool, args []string) {
	exitCode := 0
	err := ts.Exec(args[1], args[2:]...)
	if exitError, ok := errors.AsType[*exec.ExitError](err); ok {
		exitCode = exitError.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(exitCode) != args[0] {
		ts.Fatalf("exit code is %d, expected %s", exitCode, args[0])
	}
}

// run-suggested PATTERN runs, in order and each in a shell, the commands that the previous program printed. A command
// starts with a match of PATTERN, at the start of a line or after ": ", and extends to the end of the line.
func cmdRunSuggested(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(`(?m)(?:^ *|: )(` + args[0] + `.*)$`)
	matches := pattern.FindAllStringSubmatch(ts.ReadFile("stdout")+ts.ReadFile("stderr"), -1)
	if len(matches) == 0 {
		ts.Fatalf("the output contains no command that matches %q", args[0])
	}
	for _, match := range matches {
		ts.Logf("$ %s", match[1])
		advanceTime(ts, time.Minute)
		ts.Check(ts.Exec("sh", "-c", strings.ReplaceAll(match[1], `--reason "…"`, "--reason agreed")))
	}
	advanceTime(ts, time.Minute)
}

// json PATH [VALUE] asserts that the JSON document on the previous standard output has VALUE at PATH, or without VALUE that
// PATH exists. It sets $JSON to the value at PATH. PATH is a dot-separated list of selectors:
//
//	KEY           a member of an object
//	INDEX         an element of an array
//	FIELD=VALUE   the first element of an array with that field value; write a dot in VALUE as a colon
//	length or #   the length of an array
func cmdJSON(ts *testscript.TestScript, negated bool, args []string) {
	value := json.RawMessage(ts.ReadFile("stdout"))
	if !json.Valid(value) {
		ts.Fatalf("standard output is not a single JSON document")
	}
	var found bool
	for selector := range strings.SplitSeq(args[0], ".") {
		value, found = selectJSON(value, selector)
		if !found {
			break
		}
	}
	actual := formatJSON(value)
	ts.Setenv("JSON", actual)
	matches := found && (len(args) == 1 || actual == args[1])
	if matches == negated {
		ts.Fatalf("%s is %q (found: %v)", args[0], actual, found)
	}
}

func selectJSON(value json.RawMessage, selector string) (json.RawMessage, bool) {
	var object map[string]json.RawMessage
	if json.Unmarshal(value, &object) == nil {
		member, found := object[selector]
		return member, found
	}
	var array []json.RawMessage
	if json.Unmarshal(value, &array) != nil {
		return nil, false
	}
	if selector == "length" || selector == "#" {
		return json.RawMessage(strconv.Itoa(len(array))), true
	}
	field, expected, _ := strings.Cut(selector, "=")
	for i, element := range array {
		member, found := selectJSON(element, field)
		actual := formatJSON(member)
		if selector == strconv.Itoa(i) || found && (actual == expected || strings.ReplaceAll(actual, ".", ":") == expected) {
			return element, true
		}
	}
	return nil, false
}

// formatJSON returns a string value unquoted, and any other value verbatim.
func formatJSON(value json.RawMessage) string {
	var text *string
	if json.Unmarshal(value, &text) == nil && text != nil {
		return *text
	}
	return string(value)
}
