package cli_test

import (
	"strings"
	"testing"

	"majordomus/internal/cli"
)

func TestHelp_PrintsBooleanFlagsWithoutValue(t *testing.T) {
	const expected = "\n      --json            short for --format json\n"
	for _, command := range []string{"--help", "help finish", "plan start --help", "completion bash --help"} {
		var output strings.Builder
		exitCode := cli.Run(cli.Process{Args: strings.Fields(command), Dir: t.TempDir(), Stdout: &output, Stderr: &output})
		if actual := output.String(); exitCode != 0 || strings.Contains(actual, "[=") || !strings.Contains(actual, expected) {
			t.Errorf("%s: expected exit code 0, the line %q and no optional values; actual exit code %d:\n%s", command, expected, exitCode, actual)
		}
	}
}
