package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Limits on one call of [ListEffects].
const (
	maxScriptBytes = 1 << 20
	maxPathBytes   = 4 << 10
	maxSteps       = 200_000
	// maxProcessedBytes counts text each time that it is read or copied.
	maxProcessedBytes = 16 << 20
)

// Effects lists what a script does, as far as its text shows.
type Effects struct {
	Writes []Write
	// Calls contains the arguments of each invocation of majordomus.
	Calls [][]string
	// GitCalls contains each invocation of git, in order.
	GitCalls []GitCall
}

// GitCall is an invocation of git.
type GitCall struct {
	// Dir is its working directory, in the format of [Write.Path].
	Dir string
	// Arguments start with the subcommand.
	Arguments []string
}

// Write is a file that a script may change.
type Write struct {
	// Path uses slashes and may be a glob or contain [Expansion]. A relative path
	// starts at the script's initial working directory.
	Path string
	// IsRecursive is true if the files under Path are changed too.
	IsRecursive bool
}

// Expansion replaces the part of a path that is known only at run time.
const Expansion = "\x00"

// ListEffects returns the effects of script, following cd and simple variables.
// It stops at the first syntax error, or when it exceeds a fixed amount of work.
func ListEffects(script string) Effects {
	tracer := effectTracer{effects: &Effects{}, variables: map[string]string{}, work: &workCounter{}}
	tracer.traceScript(script)
	return *tracer.effects
}

// workCounter limits the work for one script. The script's length is no bound,
// because each a=$a$a doubles a variable.
type workCounter struct{ stepCount, byteCount int }

// tryAdd counts work and reports whether the total is still within the limits.
func (w *workCounter) tryAdd(stepCount, byteCount int) bool {
	w.stepCount += stepCount
	w.byteCount += byteCount
	return w.stepCount <= maxSteps && w.byteCount <= maxProcessedBytes
}

// effectTracer is the state of one shell. A copy has its own directory and depth, like a subshell.
type effectTracer struct {
	effects   *Effects
	variables map[string]string
	work      *workCounter
	directory string
	depth     int
}

// traceScript has a value receiver so that script runs in a subshell.
func (t effectTracer) traceScript(script string) {
	script = script[:min(len(script), maxScriptBytes)]
	t.depth++
	if t.depth > maxCommandDepth || !t.work.tryAdd(1, len(script)) {
		return
	}
	for statement, err := range parseStatements(script) {
		if err != nil || !t.work.tryAdd(1, 0) {
			return
		}
		t.traceStatement(statement, "")
	}
}

func (t effectTracer) traceSubshell(statements []*syntax.Stmt) {
	for _, statement := range statements {
		t.traceStatement(statement, "")
	}
}

// traceStatement traces root and its nested statements. pipedInput is the known part of its standard input.
func (t *effectTracer) traceStatement(root *syntax.Stmt, pipedInput string) {
	for _, redirect := range root.Redirs {
		if strings.Contains(redirect.Op.String(), ">") {
			t.addFiles(t.expandWord(redirect.Word.Parts))
		}
	}
	t.traceCommand(listWords(root, t.expandWord), findHereDocument(root)+pipedInput)
	syntax.Walk(root, func(node syntax.Node) bool {
		if !t.work.tryAdd(1, 0) {
			return false
		}
		switch node := node.(type) {
		case *syntax.Stmt:
			if node == root {
				return true
			}
			t.traceStatement(node, "")
		case *syntax.Subshell:
			t.traceSubshell(node.Stmts)
		case *syntax.CmdSubst:
			t.traceSubshell(node.Stmts)
		case *syntax.BinaryCmd:
			if !isPipe(node) {
				return true
			}
			t.traceStatement(node.X, pipedInput)
			t.traceStatement(node.Y, t.predictOutput(node.X))
		default:
			t.recordAssignment(node)
			return true
		}
		return false
	})
}

// recordAssignment sets the variable that node assigns, if any. A loop variable gets its first value.
func (t *effectTracer) recordAssignment(node syntax.Node) {
	if assignment, ok := node.(*syntax.Assign); ok && assignment.Name != nil && assignment.Value != nil {
		t.variables[assignment.Name.Value] = t.expandWord(assignment.Value.Parts)
	} else if loop, ok := node.(*syntax.WordIter); ok && len(loop.Items) > 0 {
		t.variables[loop.Name.Value] = t.expandWord(loop.Items[0].Parts)
	}
}

// predictOutput returns the known standard output of statement. For find and ls, that is their operands.
func (t *effectTracer) predictOutput(statement *syntax.Stmt) string {
	if binary, ok := statement.Cmd.(*syntax.BinaryCmd); ok && t.work.tryAdd(1, 0) {
		return t.predictOutput(binary.X)
	}
	return findPrintedText(statement, t.expandWord, "echo printf find ls")
}

// expandWord is [unquoteWord] with the script's own variables substituted, and [Expansion] for the rest.
func (t *effectTracer) expandWord(parts []syntax.WordPart) string {
	var text strings.Builder
	for i, part := range parts {
		expanded := Expansion
		switch part := part.(type) {
		case *syntax.Lit, *syntax.SglQuoted:
			expanded = unquoteWord(parts[i : i+1])
		case *syntax.DblQuoted:
			expanded = t.expandWord(part.Parts)
		case *syntax.ParamExp:
			if part.Param != nil && t.variables[part.Param.Value] != "" {
				expanded = t.variables[part.Param.Value]
			}
		}
		if !t.work.tryAdd(0, len(expanded)) {
			return Expansion
		}
		text.WriteString(expanded)
	}
	return text.String()
}

func (t *effectTracer) resolvePath(name string) string {
	if len(t.directory)+len(name) > maxPathBytes {
		return Expansion
	}
	if path.IsAbs(name) || strings.HasPrefix(name, "~") || strings.HasPrefix(name, Expansion) {
		return name
	}
	return path.Join(t.directory, name)
}

func (t *effectTracer) addFiles(names ...string) { t.addWrites(names, false) }

func (t *effectTracer) addTrees(names ...string) { t.addWrites(names, true) }

func (t *effectTracer) addWrites(names []string, isRecursive bool) {
	for _, name := range names {
		file := t.resolvePath(name)
		// Each parent directory counts as a step, because the caller of ListEffects examines it.
		if name != "" && t.work.tryAdd(1+strings.Count(file, "/"), 0) {
			t.effects.Writes = append(t.effects.Writes, Write{Path: file, IsRecursive: isRecursive})
		}
	}
}

// traceCommand traces one program with its arguments and standard input.
func (t *effectTracer) traceCommand(words []string, input string) {
	if len(words) == 0 || !t.work.tryAdd(len(words), len(input)) {
		return
	}
	program := normalizeProgram(words[0])
	arguments := words[1:]
	inner, isWrapper := unwrapCommand(program, arguments)
	switch {
	case program == "cd" || program == "pushd":
		t.directory = t.resolvePath(getFirst(append(listOperands(arguments), Expansion)))
	case program == "eval":
		t.traceScript(strings.Join(arguments, " "))
	case isOneOf(program, shellPrograms):
		if script, ok := findInlineScript(arguments); ok {
			input = script
		}
		t.traceScript(input)
	case program == "go" && getFirst(arguments) == "run":
		t.traceCommand(arguments[1:], input)
	case program == "majordomus":
		separator := slices.Index(append(slices.Clip(arguments), "--"), "--")
		t.effects.Calls = append(t.effects.Calls, arguments[:separator])
		t.traceCommand(arguments[min(separator+1, len(arguments)):], input)
	case program == "xargs":
		t.traceCommand(slices.Concat(inner, strings.Fields(input)), "")
	case isWrapper:
		t.traceCommand(inner, input)
	default:
		t.traceProgram(program, arguments, input)
	}
}

// Sets of programs, by what they do to their operands. An unlisted program may write to any operand.
const (
	readOnlyPrograms = "cat bat less more head tail grep egrep fgrep rg ag ack ls tree stat file wc du diff cmp comm cut tr nl od xxd " +
		"hexdump strings column paste uniq jq echo printf test [ true : realpath readlink dirname basename which " +
		"sha256sum sha1sum shasum md5sum cksum base64 yamllint mkdir gh glab type get-content get-childitem select-string"
	removePrograms = "rm rmdir unlink shred trash remove-item"
	copyPrograms   = "cp mv install ln rsync"
	streamEditors  = "sed gsed awk gawk yq"
	interpreters   = "python node deno bun ruby perl php"
)

// traceProgram records the writes of a program that is neither a shell nor a wrapper.
func (t *effectTracer) traceProgram(program string, arguments []string, input string) {
	files := listOperands(arguments)
	if isOneOf(program, streamEditors+" perl ruby") && (hasShortFlag(arguments, 'i') || hasFlag(arguments, "--in-place --inplace")) {
		t.addFiles(files...)
	}
	switch {
	case isOneOf(program, readOnlyPrograms), isOneOf(program, streamEditors):
	case isOneOf(program, removePrograms):
		t.addTrees(files...)
	case isOneOf(program, copyPrograms):
		t.traceCopy(program, arguments)
	case isOneOf(strings.TrimRight(program, "0123456789."), interpreters):
		t.traceInlineCode(strings.Join(arguments, " ") + " " + input)
	case program == "sort" || program == "dd":
		for i, word := range arguments {
			flag, value, _ := strings.Cut(word, "=")
			if isOneOf(flag, "of --output") {
				t.addFiles(value)
			} else if word == "-o" {
				t.addFiles(getFirst(arguments[i+1:]))
			}
		}
	case program == "git":
		t.traceGit(arguments, input)
	case program == "find":
		t.traceFind(arguments)
	case isOneOf(program, "patch apply_patch applypatch"):
		t.tracePatch(strings.Join(arguments, "\n") + "\n" + input)
		t.addFiles(files...)
	case !hasOneOf(arguments, "--check --dry-run"):
		for i, word := range arguments {
			isExcluded := i > 0 && (strings.HasPrefix(arguments[i-1], "--ignore") || strings.HasPrefix(arguments[i-1], "--exclude"))
			if !isExcluded && !isFlag(word) {
				t.addFiles(word)
			}
		}
	}
}

func (t *effectTracer) traceCopy(program string, arguments []string) {
	files := listOperands(arguments)
	if len(files) == 0 {
		return
	}
	targetIndex := len(files) - 1
	if i := slices.Index(arguments, "-t"); i >= 0 {
		targetIndex = max(slices.Index(files, getFirst(arguments[i+1:])), 0)
	}
	target := files[targetIndex]
	t.addFiles(target)
	for _, source := range slices.Delete(files, targetIndex, targetIndex+1) {
		t.addTrees(path.Join(target, path.Base(source)))
		if program == "mv" {
			t.addTrees(source)
		}
	}
}

// traceInlineCode treats every word of code as a written path, if code appears to write a file.
func (t *effectTracer) traceInlineCode(code string) {
	const writeMarkers = `write unlink remove rmtree rmsync rename truncate appendfile put_contents 'w "w 'a' "a" '> ">`
	lowerCode := strings.ReplaceAll(strings.ToLower(code), "stdout.write", "")
	if slices.ContainsFunc(strings.Fields(writeMarkers), func(marker string) bool { return strings.Contains(lowerCode, marker) }) {
		t.addFiles(strings.FieldsFunc(code, func(r rune) bool { return strings.ContainsRune(" \t\n'\"`(),;=>", r) })...)
	}
}

// traceGit records the call, and the named files that it changes in the working tree.
// It has a value receiver so that -C applies only to this command.
func (t effectTracer) traceGit(arguments []string, input string) {
	directories, arguments := cutGitOptions(arguments)
	for _, directory := range directories {
		t.directory = t.resolvePath(directory)
	}
	t.effects.GitCalls = append(t.effects.GitCalls, GitCall{Dir: t.directory, Arguments: arguments})
	command := getFirst(arguments)
	isIndexOnly := (hasFlag(arguments, "--staged") || hasShortFlag(arguments, 'S')) &&
		!hasFlag(arguments, "--worktree") && !hasShortFlag(arguments, 'W')
	switch {
	case command == "apply" || command == "am":
		t.tracePatch(input)
	case isOneOf(command, "rm mv checkout clean") || command == "restore" && !isIndexOnly:
		for _, file := range listOperands(arguments[1:]) {
			if fromRoot, ok := strings.CutPrefix(file, ":/"); ok {
				file = Expansion + "/" + fromRoot
			}
			t.addTrees(file)
		}
	}
}

func (t *effectTracer) traceFind(arguments []string) {
	roots := arguments[:max(slices.IndexFunc(arguments, isFlag), 0)]
	for i, word := range arguments {
		if word == "-delete" {
			t.addTrees(roots...)
		} else if isOneOf(word, "-exec -execdir -ok -okdir") {
			t.traceCommand(slices.Concat(arguments[i+1:], roots), "")
			return
		}
	}
}

func (t *effectTracer) tracePatch(patch string) {
	for _, write := range ListPatchWrites(patch) {
		t.addFiles(write.Path)
	}
}

// ListPatchWrites returns the files that patch changes. patch is a unified diff or in Codex's format.
func ListPatchWrites(patch string) (writes []Write) {
	headers := []string{
		"*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: ",
		"--- a/", "+++ b/", "--- ", "+++ ", "rename from ", "rename to ",
	}
	for line := range strings.Lines(patch) {
		for _, header := range headers {
			if name, ok := strings.CutPrefix(line, header); ok {
				name, _, _ = strings.Cut(name, "\t")
				writes = append(writes, Write{Path: strings.TrimSpace(name)})
				break
			}
		}
	}
	return writes
}
