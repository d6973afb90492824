package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxScannedBytes is the size above which a script is reported as unparsable.
const maxScannedBytes = 64 << 10

// Hazard is a destructive operation in a command, or a part that could not be analysed.
type Hazard struct {
	// Reason may name a program or a subcommand, never any other argument.
	Reason       string
	IsUnparsable bool
}

// ListScriptHazards returns the hazards of the programs that script runs, including those
// in pipes, substitutions and wrappers. Text that is only printed or searched for is ignored.
func ListScriptHazards(script string) []Hazard {
	var scanner hazardScanner
	scanner.scanScript(script, 0)
	return scanner.hazards
}

// ListCommandHazards is [ListScriptHazards] for a program and its arguments.
func ListCommandHazards(words []string) []Hazard {
	var scanner hazardScanner
	scanner.scanCommand(words, 0)
	return scanner.hazards
}

// hazardScanner collects hazards. The depth parameter of its methods counts the enclosing commands.
type hazardScanner struct{ hazards []Hazard }

// addOperation records a destructive operation, unless operation is empty.
func (s *hazardScanner) addOperation(operation string) {
	if operation != "" {
		s.hazards = append(s.hazards, Hazard{Reason: "it runs " + operation})
	}
}

func (s *hazardScanner) addUnparsable() {
	s.hazards = append(s.hazards, Hazard{Reason: "the command could not be parsed as shell", IsUnparsable: true})
}

func (s *hazardScanner) scanScript(script string, depth int) {
	if len(script) > maxScannedBytes {
		s.addUnparsable()
		return
	}
	for statement, err := range parseStatements(script) {
		if err != nil {
			s.addUnparsable()
			return
		}
		for node := range syntax.Preorder(statement) {
			switch node := node.(type) {
			case *syntax.Stmt:
				words := listWords(node, unquoteWord)
				s.scanCommand(words, depth)
				s.scanInput(words, findHereDocument(node), depth)
			case *syntax.BinaryCmd:
				if isPipe(node) {
					s.scanInput(listWords(node.Y, unquoteWord), findPrintedText(node.X, unquoteWord, "echo printf"), depth)
				}
			}
		}
	}
}

// scanInput scans the standard input of a command that runs a shell or a database client.
func (s *hazardScanner) scanInput(words []string, input string, depth int) {
	for _, word := range words {
		program := normalizeProgram(word)
		switch {
		case input == "" || isOneOf(program, nonDestructivePrograms):
			return
		case isOneOf(program, shellPrograms):
			s.scanScript(input, depth+1)
			return
		case isOneOf(program, databaseClients):
			s.addOperation(classifyDatabaseCommand(program, []string{input}))
			return
		}
	}
}

func (s *hazardScanner) scanCommand(words []string, depth int) {
	if len(words) == 0 {
		return
	}
	program := normalizeProgram(words[0])
	arguments := words[1:]
	inner, isWrapper := unwrapCommand(program, arguments)
	switch {
	case depth > maxCommandDepth:
		s.addUnparsable()
	case program == "eval":
		s.scanScript(strings.Join(arguments, " "), depth+1)
	case isOneOf(program, shellPrograms):
		if script, ok := findInlineScript(arguments); ok {
			s.scanScript(script, depth+1)
		} else if getFirst(arguments) != "-n" { // -n only checks the syntax
			s.scanCommand(listOperands(arguments), depth+1)
		}
	case strings.HasPrefix(program, "python") && getFirst(arguments) == "-m":
		s.scanCommand(arguments[1:], depth+1)
	case isTestScript(words[0]), program == "command" && isOneOf(getFirst(arguments), "-v -V"):
	case program == "find" || program == "fd":
		s.scanFind(arguments, depth)
	case isWrapper && strings.ContainsAny(getFirst(inner), " \t\n"):
		s.scanScript(strings.Join(inner, " "), depth+1)
	case isWrapper:
		s.scanCommand(inner, depth+1)
	default:
		if operation, isKnown := classifyProgram(program, arguments); isKnown {
			s.addOperation(operation)
		} else {
			s.scanSubcommand(program, arguments, depth)
		}
	}
}

// isTestScript reports whether program is in a test directory of the project.
// The name of such a script describes what it tests, not what it does.
func isTestScript(program string) bool {
	return !path.IsAbs(program) && path.Ext(program) != "" && hasOneOf(strings.Split(path.Dir(program), "/"), "test tests spec e2e __tests__")
}

func (s *hazardScanner) scanFind(arguments []string, depth int) {
	for i := 0; i < len(arguments); i++ {
		if arguments[i] == "-delete" {
			s.addOperation("find -delete")
			return
		}
		if isOneOf(arguments[i], "-exec -execdir -ok -okdir -x -X --exec --exec-batch") {
			start := i + 1
			for i < len(arguments) && arguments[i] != ";" && arguments[i] != "+" {
				i++
			}
			s.scanCommand(arguments[start:i], depth+1)
		}
	}
}

// scanSubcommand looks for a destructive verb in the first five operands, as in
// kubectl delete, aws s3 rm, npm publish or rake db:drop.
func (s *hazardScanner) scanSubcommand(program string, arguments []string, depth int) {
	operands := listOperands(arguments)
	for _, word := range operands[:min(len(operands), 5)] {
		if isOneOf(word, safeSubcommands) && program != "make" {
			return
		}
		if isOneOf(word, "run exec") && isOneOf(program, runnerPrograms) {
			s.scanRunner(program, arguments[slices.Index(arguments, word)+1:], depth)
			return
		}
		verb := findDestructiveVerb(word)
		prefix, _, _ := strings.Cut(word, "-")
		if isOneOf(program, "aws az gcloud make just") && isOneOf(prefix, "delete purge truncate terminate") {
			verb = prefix
		}
		if verb != "" && !isDryRun(arguments) {
			s.addOperation(program + " " + verb)
			return
		}
	}
}

// scanRunner scans the command that docker run, kubectl exec and similar programs start.
// They have too many flags to parse, so the command begins at the first known program.
func (s *hazardScanner) scanRunner(program string, arguments []string, depth int) {
	const knownPrograms = nonDestructivePrograms + " " + shellPrograms + " " + databaseClients + " " +
		deletePrograms + " " + sendPrograms + " git curl find"
	for i, word := range arguments {
		switch {
		case isFlag(word) || i > 0 && isOneOf(arguments[i-1], "--name --user -u -e -v -w -n -c"):
		case isOneOf(word, safeSubcommands):
			return
		case isOneOf(normalizeProgram(word), knownPrograms):
			s.scanCommand(arguments[i:], depth+1)
			return
		case findDestructiveVerb(word) != "" && !isDryRun(arguments):
			s.addOperation(program + " " + findDestructiveVerb(word))
			return
		}
	}
}
