package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"majordomus/internal/app"
	"majordomus/internal/ci"
	"majordomus/internal/finding"
	"majordomus/internal/logscan"
	"majordomus/internal/render"
)

// printResult writes document to standard output, as JSON or through layout.
func printResult[T any](inv *invocation, document T, layout func(*render.Printer, T)) error {
	if inv.format == jsonFormat {
		return wrapWriteError(render.WriteJSON(inv.guardStream(inv.Stdout, ci.JSON), document))
	}
	printer := &render.Printer{Color: inv.useColor(inv.Stdout), Markdown: inv.format == markdownFormat}
	layout(printer, document)
	_, err := inv.guardStream(inv.Stdout, ci.Text).Write([]byte(printer.String()))
	return wrapWriteError(err)
}

// newPrintAction returns a cobra action that opens the repository, calls query and prints its result through layout.
func newPrintAction[T any](inv *invocation, layout func(*render.Printer, T), query func(*app.Repo, []string) (T, error)) cobraAction {
	return inv.withRepo(func(repo *app.Repo, args []string) error {
		document, err := query(repo, args)
		if err != nil {
			return err
		}
		return printResult(inv, document, layout)
	})
}

// withOptionalArg adapts query for [newPrintAction], by passing it the command's first argument or "".
func withOptionalArg[T any](query func(*app.Repo, string) (T, error)) func(*app.Repo, []string) (T, error) {
	return func(repo *app.Repo, args []string) (T, error) { return query(repo, getOptionalArg(args)) }
}

// printStderr writes output that is not part of the result. A write error is ignored, since it cannot be reported.
func (inv *invocation) printStderr(layout func(*render.Printer)) {
	printer := &render.Printer{Color: inv.useColor(inv.Stderr)}
	layout(printer)
	_, _ = inv.guardStream(inv.Stderr, ci.Text).Write([]byte(printer.String()))
}

func (inv *invocation) printFindings(findings []finding.Finding) {
	inv.printStderr(func(p *render.Printer) { p.PrintFindings(findings) })
}

func (inv *invocation) printWarning(message string) {
	inv.printStderr(func(p *render.Printer) {
		p.PrintLine(render.Warning("majordomus:"), render.Plain(" "+message))
	})
}

// guardStream wraps stream on GitHub Actions, so that untrusted text cannot issue workflow commands.
func (inv *invocation) guardStream(stream io.Writer, syntax ci.Syntax) io.Writer {
	if _, isGuarded := stream.(ci.RunnerLog); isGuarded || !ci.IsGitHubActions(app.Env{Environ: inv.Environ}) {
		return stream
	}
	return ci.RunnerLog{Stream: stream, Syntax: syntax}
}

func (inv *invocation) writeStdout(data []byte) error {
	_, err := inv.Stdout.Write(data)
	return wrapWriteError(err)
}

func wrapWriteError(err error) error {
	if err == nil {
		return nil
	}
	return finding.Errorf("cannot write the result: %w", err).WithFix("check that standard output is writable")
}

func isTerminal[S any](stream S) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (inv *invocation) useColor(w io.Writer) bool {
	env := app.Env{Environ: inv.Environ}
	return inv.ForceColor || isTerminal(w) && env.Getenv("NO_COLOR") == "" && env.Getenv("TERM") != "dumb"
}

// newProgressBar returns a callback that draws a bar once reading has taken initialDelay, and erases it at the end.
func (inv *invocation) newProgressBar() logscan.ProgressFunc {
	const initialDelay, frameInterval = 400 * time.Millisecond, 100 * time.Millisecond
	nextDraw := time.Now().Add(initialDelay)
	drawnWidth := 0
	return func(doneBytes, totalBytes int64) {
		switch {
		case doneBytes >= totalBytes && drawnWidth > 0:
			fmt.Fprintf(inv.Stderr, "\r%*s\r", drawnWidth, "")
			drawnWidth = 0
		case doneBytes < totalBytes && time.Now().After(nextDraw):
			bar := render.FormatBar(float64(doneBytes) / float64(totalBytes))
			drawnWidth, _ = fmt.Fprintf(inv.Stderr, "\rreading logs  %s  %d of %d MB", bar, doneBytes/1e6, totalBytes/1e6)
			nextDraw = time.Now().Add(frameInterval)
		}
	}
}

func (inv *invocation) askConfirmation(question string) bool {
	fmt.Fprint(inv.Stderr, finding.Sanitize(question), " [y/N] ")
	answer, _ := bufio.NewReader(inv.Stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func (inv *invocation) readPassphrase() ([]byte, error) {
	fmt.Fprint(inv.Stderr, "passphrase for the key: ")
	defer fmt.Fprintln(inv.Stderr)
	return term.ReadPassword(int(inv.Stdin.(*os.File).Fd()))
}
