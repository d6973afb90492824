package drift

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
)

var update = flag.Bool("update", false, "rewrite the console blocks in docs with the actual output")

// commandOutput is a shell command and its output.
type commandOutput struct {
	Command string `json:"command"`
	Output  string `json:"output"`
}

// splitCommands splits a console block at its prompts. A line that ends in a
// backslash continues on the next line.
func (b codeBlock) splitCommands() (commands []commandOutput) {
	for _, line := range b.lines {
		command, hasPrompt := strings.CutPrefix(line, "$ ")
		last := len(commands) - 1
		switch {
		case hasPrompt:
			commands = append(commands, commandOutput{Command: command})
		case last < 0:
			commands = append(commands, commandOutput{Output: line + "\n"})
		case commands[last].Output == "" && strings.HasSuffix(commands[last].Command, `\`):
			commands[last].Command += "\n" + line
		default:
			commands[last].Output += line + "\n"
		}
	}
	return commands
}

// volatilePattern matches output that differs between runs: commit, exemption and request ids, dates,
// and the segment count, which is higher for a run that spans midnight.
var volatilePattern = regexp.MustCompile(`\bat [0-9a-f]{7}\b|\b[0-9a-f]{12}\b|\b[0-9a-f]{40}\b|\d{4}-\d\d-\d\d( to \d{4}-\d\d-\d\d)?|wrote \d+ files?`)

func maskVolatile(output string) string {
	return volatilePattern.ReplaceAllString(strings.TrimSpace(output), "*") + "\n"
}

func diffOutput(documented, actual string) string {
	return string(diff.Diff("documented", []byte(maskVolatile(documented)), "actual", []byte(maskVolatile(actual))))
}

func TestReadme_MatchesDemoOutput(t *testing.T) {
	t.Parallel()
	var demo struct{ Steps []commandOutput }
	if err := json.Unmarshal([]byte(newSandbox(t).mustRunScript("majordomus demo --json")), &demo); err != nil {
		t.Fatal(err)
	}
	p := loadPage(t, "README.md")
	comparedCount := 0
	for _, b := range p.blocks {
		for _, documented := range b.splitCommands() {
			if b.language != "console" || strings.TrimSpace(documented.Output) == "" {
				continue
			}
			comparedCount++
			var differences []string
			for _, step := range demo.Steps {
				if step.Command == documented.Command {
					differences = append(differences, diffOutput(documented.Output, step.Output))
				}
			}
			if !slices.Contains(differences, "") {
				t.Errorf("%s:%d: the output of %q matches no step of the demo\n%s", p.path, b.fenceLine, documented.Command, strings.Join(differences, "\n"))
			}
		}
	}
	if comparedCount == 0 {
		t.Errorf("%s has no console block with output", p.path)
	}
}

// TestPages_MatchCommandOutput replays the console blocks of docs/PAGE.md, for
// each testdata/PAGE.sh. That file has one setup script per block, separated by "# next" lines, which
// runs before the block. A setup script that starts with "# fresh" runs in a new sandbox.
func TestPages_MatchCommandOutput(t *testing.T) {
	scripts, err := filepath.Glob("testdata/*.sh")
	if err != nil || len(scripts) == 0 {
		t.Fatalf("no setup scripts in testdata: %v", err)
	}
	for _, script := range scripts {
		name := strings.TrimSuffix(filepath.Base(script), ".sh")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			setup, err := os.ReadFile(script)
			if err != nil {
				t.Fatal(err)
			}
			p := loadPage(t, "docs/"+name+".md")
			setupScripts := strings.Split(string(setup), "# next\n")
			blocks := slices.DeleteFunc(p.blocks, func(b codeBlock) bool { return b.language != "console" })
			if len(blocks) != len(setupScripts) {
				t.Fatalf("%s has %d console blocks, and %s has %d setup scripts", p.path, len(blocks), script, len(setupScripts))
			}
			p.replayBlocks(t, blocks, setupScripts)
		})
	}
}

func (p page) replayBlocks(t *testing.T, blocks []codeBlock, setupScripts []string) {
	var rewritten []string
	var s *sandbox
	copiedLineCount := 0
	for i, b := range blocks {
		if i == 0 || strings.HasPrefix(setupScripts[i], "# fresh\n") {
			s = newSandbox(t)
		}
		s.mustRunScript(setupScripts[i])
		var actual strings.Builder
		for _, documented := range b.splitCommands() {
			output, _ := s.runScript(documented.Command) // pages also show commands that fail
			actual.WriteString("$ " + documented.Command + "\n" + output)
		}
		mismatch := diffOutput(b.joinLines(), actual.String())
		if mismatch != "" && !*update {
			t.Errorf("%s:%d: the output differs; if the change is intended, run go test ./docs/drift -update\n%s", p.path, b.fenceLine, mismatch)
		}
		rewritten = append(append(rewritten, p.lines[copiedLineCount:b.fenceLine]...), strings.TrimSuffix(actual.String(), "\n"))
		copiedLineCount = b.fenceLine + len(b.lines)
	}
	if *update {
		text := strings.Join(append(rewritten, p.lines[copiedLineCount:]...), "\n")
		if err := os.WriteFile(filepath.Join(repoRoot, p.path), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
}
