package app

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"majordomus/internal/finding"
	"majordomus/internal/logscan"
	"majordomus/internal/parse"
	"majordomus/usage"
)

// Env is the process environment of a command.
type Env struct {
	Dir            string // the absolute working directory
	Environ        []string
	Stdin          io.Reader            // for the path "-" and for child processes
	Stdout, Stderr io.Writer            // for child processes
	Warn           func(message string) // prints a diagnostic that is not part of the result
	Progress       logscan.ProgressFunc
	// Confirm and Passphrase prompt the user. They are nil in a non-interactive session.
	Confirm    func(question string) bool
	Passphrase func() ([]byte, error)
}

// Getenv returns the last value of name in Environ, or "".
func (e Env) Getenv(name string) string {
	for _, pair := range slices.Backward(e.Environ) {
		key, value, _ := strings.Cut(pair, "=")
		if key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// Home returns the home directory in which to search for agent logs.
func (e Env) Home() usage.Home {
	dir := e.Getenv("HOME")
	if runtime.GOOS == "windows" {
		dir = cmp.Or(e.Getenv("USERPROFILE"), dir)
	}
	return usage.Home{Dir: dir, Getenv: e.Getenv, ReadFile: os.ReadFile}
}

// Now returns MAJORDOMUS_NOW if it is set, or else the current time.
func (e Env) Now() (usage.Instant, error) {
	text := e.Getenv("MAJORDOMUS_NOW")
	if text == "" {
		return usage.NewInstant(time.Now()), nil
	}
	parsed, err := parse.Time(text)
	now := usage.NewInstant(parsed)
	if err == nil && now.IsPlausible() {
		return now, nil
	}
	return 0, finding.Errorf("MAJORDOMUS_NOW is %q, which is not a valid timestamp", text).WithFix("write it as 2027-01-31T09:30:00Z, or unset it")
}

// parseBilling returns the mode in MAJORDOMUS_BILLING, or nil if it is unset.
func (e Env) parseBilling() (*usage.Billing, error) {
	text := e.Getenv("MAJORDOMUS_BILLING")
	if text == "" {
		return nil, nil
	}
	mode, err := usage.ParseBilling(text)
	if err != nil {
		return nil, finding.Errorf("MAJORDOMUS_BILLING: %w", err).WithFix("set it to metered, subscription, credit_grant, local or unknown, or unset it")
	}
	return &mode, nil
}

// newCommand returns a child process that inherits the directory, variables and streams of e.
func (e Env) newCommand(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = e.Dir
	cmd.Env = slices.Clone(e.Environ)
	cmd.Stdin = e.Stdin
	cmd.Stdout = e.Stdout
	cmd.Stderr = e.Stderr
	return cmd
}
