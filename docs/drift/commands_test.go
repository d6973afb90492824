package drift

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"majordomus/internal/cli"
)

var (
	// invocationPattern matches "majordomus" in a position where a shell command can start.
	invocationPattern = regexp.MustCompile(`(?:^\s*|\$ |[:|&;] |\$\(|"|=\S+ )majordomus `)
	quotedPattern     = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	// argumentsEndPattern matches the end of majordomus's own arguments: a shell operator, a comment or "--".
	argumentsEndPattern = regexp.MustCompile(` \| | && |; | > | #|[ \[]--( |$)|[)"]`)
	placeholderPattern  = regexp.MustCompile(`^[A-Z.…]+$`)
)

// parseCommandLines returns the arguments of each majordomus invocation in code.
func parseCommandLines(code string) (lines [][]string) {
	for _, match := range invocationPattern.FindAllStringIndex(code, -1) {
		arguments := argumentsEndPattern.Split(quotedPattern.ReplaceAllString(code[match[1]:], "TEXT"), 2)[0]
		lines = append(lines, strings.Fields(strings.NewReplacer("[", " ", "]", " ").Replace(arguments)))
	}
	return lines
}

// listCommandLines returns the page's command lines by line number. Prose may omit
// the name majordomus, as in `plan start` or `check --all`.
func (p page) listCommandLines(rootCommand *cobra.Command) map[int][][]string {
	found := map[int][][]string{}
	for i, line := range p.prose {
		for _, code := range listCodeSpans(line) {
			firstWord, _, _ := strings.Cut(code, " ")
			if findSubcommand(rootCommand, firstWord) != nil {
				code = "majordomus " + code
			}
			found[i+1] = append(found[i+1], parseCommandLines(code)...)
		}
	}
	for _, b := range p.blocks {
		for i := 0; i < len(b.lines); i++ {
			lineNumber := b.fenceLine + i + 1
			code := b.lines[i]
			for i+1 < len(b.lines) && (strings.HasSuffix(code, `\`) || strings.HasPrefix(strings.TrimSpace(b.lines[i+1]), "[--")) {
				i++
				code = strings.TrimSuffix(code, `\`) + " " + b.lines[i]
			}
			found[lineNumber] = parseCommandLines(code)
		}
	}
	return found
}

func findSubcommand(parent *cobra.Command, name string) *cobra.Command {
	for _, subcommand := range parent.Commands() {
		if subcommand.Name() == name || subcommand.HasAlias(name) {
			return subcommand
		}
	}
	return nil
}

// resolveCommand returns the command that args select, or an error for an unknown command or flag.
func resolveCommand(rootCommand *cobra.Command, args []string) (*cobra.Command, error) {
	cmd := rootCommand
	for i := 0; i < len(args); i++ {
		word := args[i]
		switch {
		case len(word) > 1 && word[0] == '-':
			cmd.InitDefaultHelpFlag()
			cmd.InitDefaultVersionFlag()
			name, _, hasInlineValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
			flag := cmd.Flag(name)
			if len(name) == 1 {
				flag = cmd.Flags().ShorthandLookup(name)
			}
			if flag == nil {
				return nil, fmt.Errorf("%s has no flag %s", cmd.CommandPath(), word)
			}
			if flag.NoOptDefVal == "" && !hasInlineValue && cmd.HasSubCommands() {
				i++ // skip the flag's value, which is not a subcommand
			}
		case !cmd.HasSubCommands():
		case placeholderPattern.MatchString(word):
			return cmd, nil
		case findSubcommand(cmd, word) == nil:
			return nil, fmt.Errorf("%s has no command %s", cmd.CommandPath(), word)
		default:
			cmd = findSubcommand(cmd, word)
		}
	}
	return cmd, nil
}

func TestCommands_MatchDocumentedCommandLines(t *testing.T) {
	rootCommand := cli.NewCommandTree()
	documented := map[*cobra.Command]bool{}
	for _, p := range loadPages(t) {
		for lineNumber, lines := range p.listCommandLines(rootCommand) {
			for _, args := range lines {
				cmd, err := resolveCommand(rootCommand, args)
				if err != nil {
					t.Errorf("%s:%d: %v", p.path, lineNumber, err)
				}
				for ; cmd != nil; cmd = cmd.Parent() {
					documented[cmd] = true
				}
			}
		}
	}
	for _, topLevel := range rootCommand.Commands() {
		commands := []*cobra.Command{topLevel}
		if topLevel.Name() != "completion" { // its subcommands are shell names
			commands = append(commands, topLevel.Commands()...)
		}
		for _, cmd := range commands {
			if !documented[cmd] && !cmd.Hidden {
				t.Errorf("no page mentions %s", cmd.CommandPath())
			}
		}
	}
}

func TestResolveCommand_RejectsInvalidCommandLines(t *testing.T) {
	for code, expectedInvalid := range map[string]bool{
		`$ majordomus chekc`:                           true,
		`majordomus plan begin I1`:                     true,
		`majordomus gate CLASS [--tusk ID]`:            true,
		`claude -p "$(majordomus brief --long "$ID")"`: true,
		`next: majordomus -C shop report -z`:           true,
		`majordomus -C shop usage export -o x | jq -r`: false,
		`majordomus run --task 'a --b' -- claude -p x`: false,
	} {
		lines := parseCommandLines(code)
		isInvalid := func(args []string) bool {
			_, err := resolveCommand(cli.NewCommandTree(), args)
			return err != nil
		}
		if len(lines) != 1 || slices.ContainsFunc(lines, isInvalid) != expectedInvalid {
			t.Errorf("%s: parsed as %q, expected invalid: %v", code, lines, expectedInvalid)
		}
	}
}
