// Package shell analyses shell commands without running them.
//
// [ListScriptHazards] finds the destructive operations in a command, and
// [ListEffects] finds the files that it may write. Both use only the command's
// text, so they do not see what a script file or a program does internally.
// They run before each of an agent's tool calls, so their work is bounded.
package shell

import (
	"errors"
	"io"
	"iter"
	"path"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxCommandDepth limits commands that run commands, such as sudo or sh -c.
	maxCommandDepth = 8
	// maxStackFrames allows several hundred levels of syntactic nesting.
	maxStackFrames = 2000
)

// parseStatements yields the statements of script. The sequence ends with an
// error at invalid or too deeply nested syntax.
func parseStatements(script string) iter.Seq2[*syntax.Stmt, error] {
	return func(yield func(*syntax.Stmt, error) bool) {
		// The parser may yield an error after it was told to stop, which makes a range loop panic.
		isActive := true
		syntax.NewParser().StmtsSeq(stackLimitedReader{strings.NewReader(script)})(func(statement *syntax.Stmt, err error) bool {
			if isActive {
				isActive = yield(statement, err)
			}
			return isActive
		})
	}
}

// stackLimitedReader fails when the call stack is deeper than maxStackFrames,
// because a stack overflow is not recoverable. The parser has no depth limit,
// recurses on keywords and operators as well as brackets, and reads 1 KiB at a time.
type stackLimitedReader struct{ io.Reader }

func (r stackLimitedReader) Read(buffer []byte) (int, error) {
	if _, _, _, ok := runtime.Caller(maxStackFrames); ok {
		return 0, errors.New("the command nests too deeply")
	}
	return r.Reader.Read(buffer)
}

// listWords returns the program and arguments of statement, each converted by
// format. It returns nil if statement is not a simple command.
func listWords(statement *syntax.Stmt, format func([]syntax.WordPart) string) (words []string) {
	if call, ok := statement.Cmd.(*syntax.CallExpr); ok {
		for _, word := range call.Args {
			words = append(words, format(word.Parts))
		}
	}
	return words
}

// unquoteWord returns a word without quotes, with an underscore for each expansion.
func unquoteWord(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(strings.ReplaceAll(part.Value, `\`, ""))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(unquoteWord(part.Parts))
		default:
			text.WriteByte('_')
		}
	}
	return text.String()
}

// findHereDocument returns the here-document or here-string of statement, or "".
func findHereDocument(statement *syntax.Stmt) string {
	for _, redirect := range statement.Redirs {
		if redirect.Hdoc != nil {
			return unquoteWord(redirect.Hdoc.Parts)
		}
		if redirect.Op == syntax.WordHdoc {
			return unquoteWord(redirect.Word.Parts)
		}
	}
	return ""
}

// findPrintedText returns the standard output of statement, if its text shows it: the
// operands of one of printers, each converted by format, or else the here-document.
func findPrintedText(statement *syntax.Stmt, format func([]syntax.WordPart) string, printers string) string {
	if words := listWords(statement, format); isOneOf(getFirst(words), printers) {
		return strings.Join(listOperands(words[1:]), " ")
	}
	return findHereDocument(statement)
}

func isPipe(command *syntax.BinaryCmd) bool {
	return command.Op == syntax.Pipe || command.Op == syntax.PipeAll
}

// wrappers lists the programs that run their arguments as a command.
var wrappers = []struct {
	programs string
	// valueFlags are the flags that consume the next word.
	valueFlags string
	// operandCount is the number of operands that precede the command.
	operandCount int
}{
	{"sudo doas", "-u -g -h -p -C -D -R -T -U --user --group --chdir", 0},
	{"env", "-u -C --unset --chdir", 0},
	{"xargs parallel", "-a -d -E -I -j -L -n -P -s --max-args --max-procs --delimiter --arg-file", 0},
	{"nice ionice stdbuf watch", "-n -c -i -o -e --interval", 0},
	{"time", "-f -o", 0},
	{"nohup command builtin exec setsid busybox caffeinate", "", 0},
	{"npx bunx uvx", "-p --package --from --with", 0},
	{"timeout flock chroot", "-k -s -w --signal --kill-after", 1},
	{"ssh", "-b -c -D -E -F -i -J -L -l -o -p -R -S -W", 1},
}

// unwrapCommand returns the command that program runs, if program is in wrappers.
func unwrapCommand(program string, arguments []string) (inner []string, isWrapper bool) {
	for _, wrapper := range wrappers {
		if !isOneOf(program, wrapper.programs) {
			continue
		}
		for i := 0; i < len(arguments); i++ {
			variable, _, isAssignment := strings.Cut(arguments[i], "=")
			switch {
			case isOneOf(arguments[i], wrapper.valueFlags):
				i++
			case isFlag(arguments[i]) || isAssignment && syntax.ValidName(variable):
			case wrapper.operandCount > 0:
				wrapper.operandCount--
			default:
				return arguments[i:], true
			}
		}
		return nil, true
	}
	return nil, false
}

const shellPrograms = "sh bash zsh dash ksh ash fish su pwsh powershell cmd"

// findInlineScript returns the script that follows -c, /c or -Command in the arguments of a shell.
func findInlineScript(arguments []string) (script string, ok bool) {
	for i, word := range arguments {
		if hasShortFlag(arguments[i:i+1], 'c') || strings.EqualFold(word, "/c") || strings.EqualFold(word, "-command") {
			return getFirst(listOperands(arguments[i+1:])), true
		}
	}
	return "", false
}

// cutGitOptions removes git's global options from arguments. It returns the
// values of -C, and the subcommand with its arguments.
func cutGitOptions(arguments []string) (directories, rest []string) {
	for len(arguments) > 1 && isFlag(arguments[0]) {
		if arguments[0] == "-C" {
			directories = append(directories, arguments[1])
		}
		if isOneOf(arguments[0], "-C -c --git-dir --work-tree --namespace") {
			arguments = arguments[1:]
		}
		arguments = arguments[1:]
	}
	return directories, arguments
}

// normalizeProgram returns the lower-case base name of a program, without ".exe".
func normalizeProgram(word string) string {
	return strings.TrimSuffix(strings.ToLower(path.Base(strings.ReplaceAll(word, `\`, "/"))), ".exe")
}

// isOneOf reports whether word is in the space-separated set.
func isOneOf(word, set string) bool {
	return word != "" && !strings.Contains(word, " ") && strings.Contains(" "+set+" ", " "+word+" ")
}

func hasOneOf(words []string, set string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return isOneOf(word, set) })
}

func hasWordWithPrefix(words []string, prefix string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, prefix) })
}

func isFlag(word string) bool { return strings.HasPrefix(word, "-") }

func listOperands(arguments []string) []string {
	return slices.DeleteFunc(slices.Clone(arguments), isFlag)
}

// getFirst returns words[0], or "" if words is empty.
func getFirst(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return words[0]
}

// hasShortFlag reports whether arguments has a one-letter flag, alone or combined as in -fd.
func hasShortFlag(arguments []string, letter rune) bool {
	return slices.ContainsFunc(arguments, func(word string) bool {
		return isFlag(word) && !strings.HasPrefix(word, "--") && strings.ContainsRune(word, letter)
	})
}

// hasFlag reports whether arguments has one of the space-separated flags, with or without =VALUE.
func hasFlag(arguments []string, flags string) bool {
	return slices.ContainsFunc(arguments, func(word string) bool {
		flag, _, _ := strings.Cut(word, "=")
		return isOneOf(flag, flags)
	})
}
