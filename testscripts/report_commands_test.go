package testscripts

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"majordomus/ledger"
	"majordomus/usage"
)

// record-tasks N writes ledger segments for the tasks T1 to TN. Task Tk has one request that costs k cents.
func cmdRecordTasks(ts *testscript.TestScript, _ bool, args []string) {
	taskCount, err := strconv.Atoi(args[0])
	ts.Check(err)
	var requests []*usage.Request
	for i := 1; i <= taskCount; i++ {
		task := usage.Task{Name: fmt.Sprint("T", i), Kind: usage.KeyTask}
		requests = append(requests, &usage.Request{
			Key: usage.NewKey(task.Name), Time: usage.NewInstant(time.Date(2026, 9, 1, i, 0, 0, 0, time.UTC)),
			Tokens: usage.Tokens{Output: int64(i) * 1000}, Labels: &usage.Labels{Task: task, Model: "gpt-5"},
		})
	}
	segments, err := ledger.Encode(slices.Values(requests), nil)
	ts.Check(err)
	for _, segment := range segments {
		ts.Check(writeFile(ts.MkAbs(segment.Name.String()), string(segment.Data)))
	}
}

// probeTemplate embeds a report in a 390 px light frame and a 1200 px dark frame. It runs
// a script on them and on some JSON documents, then replaces the body with the script's results as JSON.
const probeTemplate = `<!doctype html><meta charset="utf-8">
<iframe style="width:390px;color-scheme:light" srcdoc="%[1]s"></iframe>
<iframe style="width:1200px;color-scheme:dark" srcdoc="%[1]s"></iframe>
<script>onload = () => {
  const phone = frames[0].document;
  const desktop = frames[1].document;
  const documents = [%[2]s];
  const results = { overflows: phone.documentElement.scrollWidth > 390 };
  %[3]s
  document.body.textContent = JSON.stringify(results);
}</script>`

// probe-html REPORT SCRIPT [JSON...] loads the HTML file REPORT in headless Chromium with DNS disabled, runs the
// JavaScript file SCRIPT in probeTemplate with the JSON files, and prints its results.
func cmdProbeHTML(ts *testscript.TestScript, _ bool, args []string) {
	probePath := ts.MkAbs(args[0] + ".probe.html")
	var documents []string
	for _, path := range args[2:] {
		documents = append(documents, ts.ReadFile(path))
	}
	probe := fmt.Sprintf(probeTemplate, html.EscapeString(ts.ReadFile(args[0])), strings.Join(documents, ","), ts.ReadFile(args[1]))
	ts.Check(writeFile(probePath, probe))
	tempDir := createSocketDir(ts) // Chromium creates a socket in TMPDIR
	ts.Setenv("TMPDIR", tempDir)
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=" + filepath.Join(tempDir, "profile"), "--dump-dom",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	ts.Check(ts.Exec("chromium", append(flags, "file://"+filepath.ToSlash(probePath))...))
	match := regexp.MustCompile(`<body>(\{.*\})`).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("the probe script produced no results")
	}
	fmt.Fprintln(ts.Stdout(), match[1])
}
