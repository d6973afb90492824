//go:build unix

package process

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// processInfo describes a running process.
type processInfo struct {
	parentID   int
	workingDir string
}

// ListWorkingDirs returns the working directories of this process's descendants, and those of the other visible processes
// apart from its ancestors. It returns nothing where processes cannot be listed.
func ListWorkingDirs() (descendantDirs, otherDirs []string) {
	processes := readProcFileSystem()
	if len(processes) == 0 {
		processes = parseLsofOutput(runLsof())
	}
	isAncestor := func(ancestor, id int) bool {
		for range len(processes) { // the list is not atomic, so it may have a cycle
			if id == ancestor || id == 0 {
				break
			}
			id = processes[id].parentID
		}
		return id == ancestor
	}
	for id, info := range processes {
		switch {
		case info.workingDir == "" || isAncestor(id, os.Getpid()):
		case isAncestor(os.Getpid(), id):
			descendantDirs = append(descendantDirs, info.workingDir)
		default:
			otherDirs = append(otherDirs, info.workingDir)
		}
	}
	return descendantDirs, otherDirs
}

// readProcFileSystem lists the processes on Linux. It skips those that exit meanwhile.
func readProcFileSystem() map[int]processInfo {
	processes := map[int]processInfo{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		var info processInfo
		var state string
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &info.parentID); err == nil {
			info.workingDir, _ = os.Readlink("/proc/" + entry.Name() + "/cwd") // another user's is not readable
			processes[id] = info
		}
	}
	return processes
}

// runLsof lists the processes on systems without /proc, such as macOS.
func runLsof() string {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	output, _ := exec.CommandContext(ctx, "lsof", "-n", "-w", "-d", "cwd", "-F", "pRn").Output() // it also fails for a partial list
	return string(output)
}

func parseLsofOutput(output string) map[int]processInfo {
	processes := map[int]processInfo{}
	var id int
	for line := range strings.FieldsFuncSeq(output, func(r rune) bool { return r == '\n' }) {
		info := processes[id]
		switch line[0] {
		case 'p':
			id, _ = strconv.Atoi(line[1:])
			continue
		case 'R':
			info.parentID, _ = strconv.Atoi(line[1:])
		case 'n':
			info.workingDir = line[1:]
		}
		processes[id] = info
	}
	return processes
}
