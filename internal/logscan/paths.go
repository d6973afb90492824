package logscan

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"majordomus/internal/finding"
	"majordomus/usage"
	"majordomus/usage/agents"
)

// ScanPaths parses the files and directories in paths in full, and detects each file's format
// from its content. "-" is stdin.
//
// A named file that is missing, unknown or rejected is an error, and so is a directory without
// logs. Within a directory, other files are skipped and a rejected log is reported as unread.
func ScanPaths(paths []string, stdin io.Reader, progress ProgressFunc) (Result, error) {
	var result Result
	var arguments []pathArgument
	var logs []*logFile
	logsByPath := map[string]*logFile{}
	for _, path := range paths {
		argument, err := expandArgument(path, stdin)
		if err != nil {
			return Result{}, err
		}
		for i, log := range argument.logs {
			if log.pipeCopy != nil {
				defer log.pipeCopy.delete()
			}
			key := toAbsolute(log.path)
			if logsByPath[key] == nil {
				logsByPath[key] = log
				logs = append(logs, log)
			}
			argument.logs[i] = logsByPath[key]
		}
		arguments = append(arguments, argument)
		result.Files = append(result.Files, argument.failures...)
	}
	parseConcurrently(logs, progress, (*logFile).detectAndParse)

	for _, argument := range arguments {
		if err := argument.validate(); err != nil {
			return Result{}, err
		}
	}
	for _, log := range logs {
		if log.err == nil {
			result.Files = append(result.Files, log.result)
		} else if log.mayBeLog() {
			result.Files = append(result.Files, log.toUnreadFile())
		}
	}
	slices.SortStableFunc(result.Files, compareByPath)
	subtractBaselines(result.Files)
	return result, nil
}

// subtractBaselines converts cumulative totals to per-run totals, using the other runs in files.
func subtractBaselines(files []File) {
	for descriptor := range agents.All() {
		if descriptor.SubtractBaselines == nil {
			continue
		}
		var records []*usage.Record
		for _, file := range files {
			if slices.ContainsFunc(descriptor.Imports, func(source *usage.Source) bool { return source.Name == file.Source }) {
				for i := range file.Records {
					records = append(records, &file.Records[i])
				}
			}
		}
		descriptor.SubtractBaselines(records)
	}
}

// pathArgument is one path from the command line and the files that it expands to.
type pathArgument struct {
	path     string
	isDir    bool
	logs     []*logFile
	failures []File
}

func expandArgument(path string, stdin io.Reader) (pathArgument, error) {
	if path == "-" {
		return copyPipe(path, stdin)
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return pathArgument{}, &finding.Error{Path: path, Message: "no such file or directory", Fix: "check the path"}
	case err != nil:
		return pathArgument{}, newReadError(path, err)
	case info.IsDir():
		w := newWalker()
		w.addRoot(path, &undetectedSource)
		return pathArgument{path: path, isDir: true, logs: w.logs, failures: w.failures}, nil
	case info.Mode().IsRegular():
		return pathArgument{path: path, logs: []*logFile{{path: path, source: &undetectedSource, stamp: newStamp(path, info)}}}, nil
	case info.Mode()&fs.ModeDevice != 0:
		return pathArgument{}, &finding.Error{Path: path, Message: "the path is a device", Fix: "specify a file, a directory or a pipe, or - for standard input"}
	}
	pipe, err := os.Open(path)
	if err != nil {
		return pathArgument{}, newReadError(path, err)
	}
	defer pipe.Close()
	return copyPipe(path, pipe)
}

func copyPipe(path string, pipe io.Reader) (pathArgument, error) {
	pipeCopy, err := copyToTempFile(pipe, false)
	if err != nil {
		return pathArgument{}, newReadError(path, err)
	}
	log := &logFile{path: path, pipeCopy: pipeCopy, source: &undetectedSource, stamp: Stamp{Size: pipeCopy.size, Modified: time.Now().UnixNano()}}
	return pathArgument{path: path, logs: []*logFile{log}}, nil
}

// validate returns the argument's error, if any, after its files have been parsed.
func (a pathArgument) validate() error {
	const formats = "an agent's log or headless output, or JSON Lines or CSV with time, model and token counts"
	if a.isDir && len(a.failures) == 0 && !slices.ContainsFunc(a.logs, (*logFile).mayBeLog) {
		return &finding.Error{Path: a.path, Message: "no usage log in this directory", Fix: "specify a directory that contains " + formats}
	}
	if a.isDir || a.logs[0].err == nil || errors.Is(a.logs[0].err, errEmpty) {
		return nil
	}
	log := a.logs[0]
	if _, hasDetail := errors.AsType[*finding.Error](log.err); !hasDetail && errors.Is(log.err, errUnknownFormat) {
		return newReadError(log.path, log.err).WithFix("specify " + formats)
	}
	return newReadError(log.path, log.err)
}
