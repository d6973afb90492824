package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// ListCommands returns the words of every simple command in script, including those in substitutions, with an underscore
// for each expansion. isPlain is false if script does more than run them once each: it has a syntax error, a loop,
// a function, a variable assignment, or a redirection that writes a file.
func ListCommands(script string) (commands [][]string, isPlain bool) {
	isPlain = len(script) <= maxScriptBytes
	for root, err := range parseStatements(script) {
		if err != nil || !isPlain {
			return nil, false
		}
		syntax.Walk(root, func(node syntax.Node) bool {
			switch node := node.(type) {
			case *syntax.Stmt:
				if words := listWords(node, unquoteWord); len(words) > 0 {
					commands = append(commands, words)
				}
			case *syntax.Redirect:
				isPlain = isPlain && !isFileWrite(node)
			case *syntax.CallExpr, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block:
			case syntax.Command, *syntax.Assign:
				isPlain = false
			}
			return isPlain
		})
	}
	return commands, isPlain
}

func isFileWrite(redirect *syntax.Redirect) bool {
	target := unquoteWord(redirect.Word.Parts)
	isDescriptor := redirect.Op == syntax.DplOut && (target == "1" || target == "2")
	return strings.Contains(redirect.Op.String(), ">") && !isDescriptor && target != "/dev/null"
}
