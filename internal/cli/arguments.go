package cli

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
)

// replaceArgumentErrors makes cmd and its subcommands name a missing or unexpected argument. cobra reports only counts.
func replaceArgumentErrors(cmd *cobra.Command) {
	for _, subcommand := range cmd.Commands() {
		replaceArgumentErrors(subcommand)
	}
	validateArgs := cmd.Args
	if validateArgs == nil {
		return
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		err := validateArgs(cmd, args)
		if err == nil {
			return nil
		}
		if names := listRequiredArguments(cmd.Use); len(args) < len(names) {
			return fmt.Errorf("missing %s; usage: %s", strings.Join(names[len(args):], " and "), cmd.UseLine())
		}
		for validCount := range slices.Backward(args) {
			if validateArgs(cmd, args[:validCount]) == nil {
				return fmt.Errorf("unexpected argument %q; usage: %s", args[validCount], cmd.UseLine())
			}
		}
		return err
	}
}

// listRequiredArguments returns the placeholders between the command's name and the first flag or optional argument in use.
func listRequiredArguments(use string) (names []string) {
	for _, word := range strings.Fields(use)[1:] {
		if !unicode.IsUpper(rune(word[0])) {
			break
		}
		names = append(names, strings.TrimSuffix(word, "..."))
	}
	return names
}
