package finding

import (
	"errors"
	"fmt"
	"strconv"
)

// Error reports unreadable input or a missing resource. The command exits with status 12.
type Error struct {
	Path    string
	Line    int
	Message string
	// Fix is a command to run or an edit to make.
	Fix string

	cause error
}

// Errorf returns an Error without a location. As with [fmt.Errorf], the result
// wraps the operand of each %w verb.
func Errorf(format string, args ...any) *Error {
	formatted := fmt.Errorf(format, args...)
	result := &Error{Message: formatted.Error()}
	switch formatted.(type) { //nolint:errorlint // inspects the result of fmt.Errorf itself, not its chain
	case interface{ Unwrap() error }, interface{ Unwrap() []error }:
		result.cause = formatted
	}
	return result
}

// Unwrap returns the cause from [Errorf] or [WithLocation], or nil.
func (e *Error) Unwrap() error { return e.cause }

// WithFix returns a copy of e with its Fix set to fix.
func (e *Error) WithFix(fix string) *Error {
	result := *e
	result.Fix = fix
	return &result
}

// WithLocation returns err as an Error at path and line. A path or line that err already has
// takes precedence. If err contains no Error, the result has its message and wraps it.
func WithLocation(err error, path string, line int) *Error {
	located := Error{Message: err.Error(), cause: err}
	if existing, ok := errors.AsType[*Error](err); ok {
		located = *existing
	}
	if located.Path == "" {
		located.Path = path
	}
	if located.Line == 0 {
		located.Line = line
	}
	return &located
}

// WithPrefix returns err as an Error whose message starts with "name: ".
func WithPrefix(err error, name string) *Error {
	prefixed := WithLocation(err, "", 0)
	prefixed.Message = name + ": " + prefixed.Message
	return prefixed
}

// Error returns "path:line: message". It does not include the fix.
func (e *Error) Error() string {
	if location := FormatLocation(e.Path, e.Line); location != "" {
		return location + ": " + e.Message
	}
	return e.Message
}

// ToFinding converts e for a command that reports it and continues.
func (e *Error) ToFinding(level Level, code Code, subject string) Finding {
	return Finding{Level: level, Code: code, Subject: subject, Message: e.Message, Path: e.Path, Line: e.Line, Fix: e.Fix}
}

// FormatLocation returns "path:line", omitting an empty path or a zero line.
func FormatLocation(path string, line int) string {
	switch {
	case line == 0:
		return path
	case path == "":
		return "line " + strconv.Itoa(line)
	}
	return path + ":" + strconv.Itoa(line)
}
