package load

import (
	"path"
	"slices"
	"strings"
	"sync"

	"majordomus/internal/evaluate"
	"majordomus/policy"
)

// exemptionLoader reads the exemptions that a merge of head into base would contain. It parses each file once.
type exemptionLoader struct {
	base, head *Revision
	// loadHistory is called only for a file that differs between base and head.
	loadHistory func() (*commitRange, error)
	loadPaths   func() ([]string, error)
	parsed      map[string]evaluate.Exemption
}

func newExemptionLoader(base, head *Revision, loadHistory func() (*commitRange, error)) *exemptionLoader {
	loader := &exemptionLoader{base: base, head: head, loadHistory: loadHistory, parsed: map[string]evaluate.Exemption{}}
	loader.loadPaths = sync.OnceValues(loader.listPaths)
	return loader
}

func isExemptionPath(file string) bool {
	extension := strings.ToLower(path.Ext(file))
	return path.Dir(file) == policy.ExemptionsDir && (extension == ".yaml" || extension == ".yml")
}

// listExemptions returns the exemptions of task, or of all tasks if task is "".
func (l *exemptionLoader) listExemptions(task string) (exemptions []evaluate.Exemption, err error) {
	paths, err := l.loadPaths()
	for _, file := range paths {
		if task != "" && !policy.IsExemptionCandidate(file, task) {
			continue
		}
		exemption, err := l.loadExemption(file)
		if err != nil {
			return nil, err
		}
		if exemption.Exemption != nil && (task == "" || exemption.Task == task) {
			exemptions = append(exemptions, exemption)
		}
	}
	return exemptions, err
}

func (l *exemptionLoader) listPaths() (paths []string, err error) {
	for _, revision := range []*Revision{l.base, l.head} {
		entries, err := revision.readDir(policy.ExemptionsDir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if file := path.Join(policy.ExemptionsDir, entry.Name()); isExemptionPath(file) {
				paths = append(paths, file)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// loadExemption returns the exemption in file, or the zero value if the merge deletes the file.
func (l *exemptionLoader) loadExemption(file string) (evaluate.Exemption, error) {
	exemption, ok := l.parsed[file]
	if ok {
		return exemption, nil
	}
	data, isMerged, err := l.readMergedFile(file)
	if err == nil && data != nil {
		exemption.Merged = isMerged
		exemption.Exemption, err = policy.ParseExemption(file, data)
	}
	if err == nil {
		l.parsed[file] = exemption
	}
	return exemption, err
}

// readMergedFile returns the head's version of file if the branch changed it, and otherwise the base's.
func (l *exemptionLoader) readMergedFile(file string) (data []byte, isFromBase bool, err error) {
	baseData, err := l.base.readFile(file)
	if err != nil || l.base == l.head {
		return baseData, true, err
	}
	headData, err := l.head.readFile(file)
	if err != nil || isSameText(baseData, headData) {
		return baseData, true, err
	}
	history, err := l.loadHistory()
	if err != nil {
		return nil, false, err
	}
	originalData, err := history.mergeBase.readFile(file)
	if isSameText(originalData, headData) {
		return baseData, true, err
	}
	return headData, false, err
}
