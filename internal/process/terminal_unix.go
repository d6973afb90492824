//go:build unix

package process

import (
	"syscall"

	"golang.org/x/term"
)

// resetTerminalModes undoes what a full-screen program enables: the keyboard protocols, mouse and focus
// reports, bracketed paste, the alternate screen, the scrolling region, text attributes and a hidden cursor.
// The cursor is saved first, because leaving the alternate screen or resetting the region would move it.
const resetTerminalModes = "\x1b[<u\x1b[>4m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l" +
	"\x1b7\x1b[?1049l\x1b7\x1b[r\x1b8\x1b[0m\x1b[?25h\r\n"

// saveTerminal stores the terminal's attributes. In the background they would be those of the shell's line editor.
func (g *Group) saveTerminal() {
	if g.terminalState == nil && g.getForegroundGroup() == syscall.Getpgrp() {
		g.terminalState, _ = term.GetState(int(g.terminal.Fd()))
	}
}

// restoreTerminal resets the terminal if the command left its attributes changed, as a program does that a signal terminates.
func (g *Group) restoreTerminal() {
	if g.terminalState == nil || g.getForegroundGroup() != syscall.Getpgrp() {
		return
	}
	current, err := term.GetState(int(g.terminal.Fd()))
	if err == nil && *current != *g.terminalState {
		_ = term.Restore(int(g.terminal.Fd()), g.terminalState)
		_, _ = g.terminal.WriteString(resetTerminalModes)
	}
}
