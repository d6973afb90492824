//go:build linux

// Command bench times majordomus and comparable tools as whole processes.
//
//	go run ./bench                  the performance goals
//	go run ./bench -wide            every command, on repositories of several sizes
//	go run ./bench -baseline PATH   either table, compared with the majordomus executable at PATH
//
// It generates its inputs from a seed and installs the other tools from npm. It then re-executes itself without network
// access, and runs every command with a scratch HOME. docs/performance.md describes the method and lists the results.
package main

import (
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

var (
	rootDir      = flag.String("dir", filepath.Join(os.TempDir(), "majordomus-bench"), "`directory` for generated inputs, reused by later runs")
	seed         = flag.Uint64("seed", 1, "random seed of the generated inputs")
	runCount     = flag.Int("runs", 11, "number of timed runs of each command")
	isWide       = flag.Bool("wide", false, "time every command on every repository, instead of the goals")
	rowPattern   = flag.String("only", "", "`regexp` that selects rows by name; the goals are import, plan check, hook, cached, memory, compaction and verify")
	repoPattern  = flag.String("shapes", "", "with -wide, `regexp` that selects repositories by name, such as small or claude-50")
	baselinePath = flag.String("baseline", "", "`path` of another majordomus executable to compare with, built with CGO_ENABLED=0")
	isIsolated   = flag.Bool("isolated", false, "internal: measure in this process, which has no network access")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	*rootDir = must(filepath.Abs(*rootDir))
	switch {
	case *isIsolated && *isWide:
		enableLoopback()
		measureCommands()
		measureClones()
		measureForeignHomes()
		measureImports()
	case *isIsolated:
		measureGoals()
	default:
		prepareInputs()
		runIsolated()
	}
}

func prepareInputs() {
	check(os.MkdirAll(current.getPath("home"), 0o777))
	removeAll(current.getExecutable()) // go build would keep a copy from installExecutable
	runHostTool("", "go", "build", "-o", current.getExecutable(), "majordomus/cmd/majordomus")
	if *baselinePath != "" {
		installExecutable(baseline.getExecutable(), *baselinePath)
	}
	installExecutable(current.getExecutable(), current.getExecutable())
	if *isWide {
		prepareWide()
	} else {
		prepareGoals()
	}
}

// installExecutable replaces destination with a copy of source. The size of the writes that created an executable changes how
// the page cache maps it, and so its peak RSS by up to 10 MiB. Each build is therefore copied, as an installation would copy it.
func installExecutable(destination, source string) {
	data := must(os.ReadFile(source))
	removeAll(destination)
	check(os.MkdirAll(filepath.Dir(destination), 0o777))
	file := must(os.OpenFile(destination, os.O_WRONLY|os.O_CREATE, 0o755))
	for chunk := range slices.Chunk(data, 32<<10) {
		must(file.Write(chunk))
	}
	check(file.Close())
}

// runIsolated re-executes bench in an empty network namespace. A new process is also needed because Linux includes the
// parent's memory in a child's peak RSS, and generating the inputs uses a lot.
func runIsolated() {
	cmd := exec.Command(must(os.Executable()), append([]string{"-isolated"}, os.Args[1:]...)...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	check(cmd.Run())
}

// enableLoopback brings up the namespace's loopback interface, on which "usage serve" listens.
func enableLoopback() {
	socket := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	request := must(unix.NewIfreq("lo"))
	request.SetUint16(unix.IFF_UP)
	check(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
	check(unix.Close(socket))
}

// isRowSelected reports whether name matches -only. Backticks in name are ignored.
func isRowSelected(name string) bool {
	return must(regexp.MatchString(*rowPattern, strings.ReplaceAll(name, "`", "")))
}

func isRepoSelected(name string) bool { return must(regexp.MatchString(*repoPattern, name)) }

// generateOnce empties dir and calls generate, unless an earlier run has completed dir.
func generateOnce(dir string, generate func()) {
	marker := dir + ".made"
	if _, err := os.Stat(marker); err == nil {
		return
	}
	log.Println("generating", dir)
	removeAll(dir)
	check(os.MkdirAll(dir, 0o777))
	generate()
	writeFile(marker, nil)
}

// runHostTool runs a setup command in dir with the user's environment.
func runHostTool(dir string, args ...string) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	cmd.Stdout = os.Stderr
	cmd.Stderr = os.Stderr
	check(cmd.Run())
}

func writeFile(path string, data []byte) {
	check(os.MkdirAll(filepath.Dir(path), 0o777))
	check(os.WriteFile(path, data, 0o666))
}

func removeAll(paths ...string) {
	for _, path := range paths {
		check(os.RemoveAll(path))
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// expectEqual stops the benchmark if a command produced a wrong result.
func expectEqual[T comparable](description string, actual, expected T) {
	if actual != expected {
		log.Panicf("%s: actual %v, expected %v", description, actual, expected)
	}
}
