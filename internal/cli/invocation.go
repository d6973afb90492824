package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/internal/load"
	"majordomus/internal/parse"
)

// invocation is the state of one run of the program.
type invocation struct {
	Process
	directoryFlag, format string
	jsonFlag              bool
	// isParsed is false while cobra can still reject the command line.
	isParsed bool
	// exitCode is used if the command returns no error.
	exitCode int
}

// The values of --format. Every command supports the first three.
const (
	textFormat     = "text"
	jsonFormat     = "json"
	markdownFormat = "markdown"
	sarifFormat    = "sarif"
	junitFormat    = "junit"
	gitlabFormat   = "gitlab"
	csvFormat      = "csv"
	focusFormat    = "focus"
	htmlFormat     = "html"
)

// The keys of [cobra.Command.Annotations].
const (
	// formatsAnnotation lists a command's additional formats, separated by spaces.
	formatsAnnotation = "formats"
	// eagerGCAnnotation marks a command that retains most of what it allocates, and has
	// a spare core for collecting the rest early.
	eagerGCAnnotation = "lean"
)

// applyGlobalFlags validates and applies the flags that all commands share. It runs before any command.
func (inv *invocation) applyGlobalFlags(cmd *cobra.Command, _ []string) error {
	if err := cmd.ValidateRequiredFlags(); err != nil {
		return err
	}
	if err := cmd.ValidateFlagGroups(); err != nil {
		return err
	}
	inv.isParsed = true
	tuneGC(cmd)
	if err := inv.resolveFormat(strings.Fields(cmd.Annotations[formatsAnnotation])); err != nil {
		return err
	}
	directory, err := filepath.Abs(inv.resolvePath(cmp.Or(inv.directoryFlag, ".")))
	if err != nil {
		return finding.Errorf("cannot determine the working directory: %w", err).WithFix("change to an existing directory")
	}
	inv.Dir = directory
	if info, err := os.Stat(inv.Dir); err != nil || !info.IsDir() {
		return finding.Errorf("%s is not a directory", inv.Dir).WithFix("set -C to the path of a checkout")
	}
	return nil
}

// resolveFormat combines --format and --json into the format field.
func (inv *invocation) resolveFormat(additionalFormats []string) error {
	inv.format = strings.ToLower(inv.format)
	switch {
	case inv.jsonFlag && inv.format != "" && inv.format != jsonFormat:
		return argumentErrorf("--json conflicts with --format %s", inv.format)
	case inv.jsonFlag:
		inv.format = jsonFormat
	case inv.format == "md":
		inv.format = markdownFormat
	case inv.format == "":
		inv.format = textFormat
	}
	supported := append([]string{textFormat, jsonFormat, markdownFormat}, additionalFormats...)
	if !slices.Contains(supported, inv.format) {
		return argumentErrorf("unsupported format %q; choose from %s", inv.format, strings.Join(supported, ", "))
	}
	return nil
}

// tuneGC replaces Go's default, which doubles the heap between collections:
// that is too often in a short command, and too late in a large one.
func tuneGC(cmd *cobra.Command) {
	getHeadroom := func(liveBytes int64) int64 { return max(30<<20, liveBytes/4) }
	if cmd.Annotations[eagerGCAnnotation] != "" {
		getHeadroom = func(liveBytes int64) int64 { return max(17<<20-liveBytes, liveBytes/3) }
	}
	setGCHeadroom(getHeadroom, 0)
}

// setGCHeadroom lets the heap grow by getHeadroom(liveBytes) until the next collection, and then calls itself again.
func setGCHeadroom(getHeadroom func(liveBytes int64) int64, liveBytes int64) {
	const minHeapBytes = 4 << 20
	debug.SetGCPercent(int(100 * getHeadroom(liveBytes) / max(liveBytes, minHeapBytes)))
	runtime.AddCleanup(new([32]byte), func(samples []metrics.Sample) {
		metrics.Read(samples)
		setGCHeadroom(getHeadroom, int64(samples[0].Value.Uint64()))
	}, []metrics.Sample{{Name: "/gc/heap/live:bytes"}})
}

// resolvePath resolves a path argument against the directory of -C.
func (inv *invocation) resolvePath(name string) string {
	if name == "" || name == "-" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(inv.Dir, name)
}

func (inv *invocation) resolvePaths(names []string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = inv.resolvePath(name)
	}
	return paths
}

func (inv *invocation) buildEnv() app.Env {
	env := app.Env{Dir: inv.Dir, Environ: inv.Environ, Stdin: inv.Stdin, Stdout: inv.Stdout, Stderr: inv.Stderr, Warn: inv.printWarning}
	if isTerminal(inv.Stderr) {
		env.Progress = inv.newProgressBar()
		if isTerminal(inv.Stdin) {
			env.Confirm = inv.askConfirmation
			env.Passphrase = inv.readPassphrase
		}
	}
	return env
}

type cobraAction = func(cmd *cobra.Command, args []string) error

// withRepo returns a cobra action that opens the repository, calls action and closes it.
func (inv *invocation) withRepo(action func(repo *app.Repo, args []string) error) cobraAction {
	return func(_ *cobra.Command, args []string) error {
		repo, err := app.Open(inv.buildEnv())
		if err != nil {
			return err
		}
		defer repo.Close()
		return action(repo, args)
	}
}

// readPolicyFile reads the file that a --policy flag names. It returns nil if name is "".
func (inv *invocation) readPolicyFile(name string) (*load.PolicyFile, error) {
	if name == "" {
		return nil, nil
	}
	data, err := fileutil.ReadFile(inv.resolvePath(name), parse.MaxYAMLBytes)
	if err != nil {
		return nil, finding.Errorf("cannot read the policy %s: %w", name, err).WithFix("set --policy to the path of a policy file")
	}
	return &load.PolicyFile{Path: name, Data: data}, nil
}

// getOptionalArg returns the first of args, or "" if there is none.
func getOptionalArg(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}
