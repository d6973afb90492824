package cli_test

import (
	"strings"
	"testing"

	"majordomus/internal/cli"
)

func TestArguments_ErrorNamesMissingOrUnexpectedArgument(t *testing.T) {
	for command, expected := range map[string]string{
		"budget exempt --reason agreed": "missing ID; usage: majordomus budget exempt ID --reason TEXT",
		"usage assign":                  "missing SESSION and ID;",
		"usage assign one":              "missing ID;",
		"usage reconcile":               "missing FILE;",
		"explain cart search pay":       `unexpected argument "search"; usage: majordomus explain [TASK]`,
		"report cart":                   `unexpected argument "cart"; usage: majordomus report [flags]`,
	} {
		var output strings.Builder
		exitCode := cli.Run(cli.Process{Args: strings.Fields(command), Dir: t.TempDir(), Stdout: &output, Stderr: &output})
		if actual := output.String(); exitCode != 2 || !strings.Contains(actual, expected) {
			t.Errorf("%s: expected exit code 2 and %q; actual exit code %d:\n%s", command, expected, exitCode, actual)
		}
	}
}
