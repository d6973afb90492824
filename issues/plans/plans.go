// Package plans locates a repository's plan in any supported format. Locating
// parses no record, so a caller can parse a single issue, or cache each parsed file.
package plans

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/issues"
	"majordomus/issues/backlog"
	"majordomus/issues/beads"
)

// Layout lists the files of one plan.
type Layout struct {
	Format issues.Format
	// Paths are the files to parse, sorted. Configuration files and misnamed records yield only findings.
	Paths []string
	// CacheKey encodes every input of [Layout.ParseFile] other than its arguments, for use in cache keys.
	CacheKey string

	config backlog.Config
}

// FindLayout returns the first plan in fsys, the repository root, in the order native, Backlog.md,
// beads, or nil if there is none. The only file it reads is the Backlog.md configuration.
func FindLayout(fsys fs.FS) (*Layout, error) {
	for _, find := range []func(fs.FS) (*Layout, error){findNative, findBacklog, findBeads} {
		if layout, err := find(fsys); layout != nil || err != nil {
			return layout, err
		}
	}
	return nil, nil
}

func findNative(fsys fs.FS) (*Layout, error) {
	layout := &Layout{Format: issues.Native}
	paths, err := layout.listFiles(fsys, issues.IssuesDir, issues.MilestonesDir, path.Dir(issues.ProjectPath))
	if err != nil || len(paths) == 0 || paths[0] == issues.ProjectPath {
		return nil, err
	}
	layout.Paths = paths
	return layout, nil
}

func findBacklog(fsys fs.FS) (*Layout, error) {
	layout := &Layout{Format: issues.Backlog}
	configPaths, err := layout.listFiles(fsys, ".", "backlog", ".backlog")
	if err != nil || len(configPaths) == 0 {
		return nil, err
	}
	precedence := listBacklogConfigPaths()
	configPath := precedence[slices.IndexFunc(precedence, func(name string) bool { return slices.Contains(configPaths, name) })]
	data, err := fs.ReadFile(fsys, configPath)
	if err != nil {
		return nil, finding.WithLocation(err, configPath, 0)
	}
	layout.config, _ = backlog.ParseConfig(configPath, data) // ParseFile reports the findings
	switch {
	case configPath != backlog.RootConfigPath:
		layout.config.Directory = path.Dir(configPath)
	case layout.config.Directory != "":
	case isMissingDir(fsys, "backlog") && !isMissingDir(fsys, ".backlog"):
		layout.config.Directory = ".backlog"
	default:
		layout.config.Directory = "backlog"
	}
	dir := layout.config.Directory
	layout.Paths, err = layout.listFiles(fsys, dir+"/"+backlog.TasksDir, dir+"/"+backlog.CompletedDir, dir+"/"+backlog.MilestonesDir)
	if err != nil {
		return nil, err
	}
	layout.Paths = append(layout.Paths, configPath)
	slices.Sort(layout.Paths)
	layout.CacheKey = fmt.Sprintf("%q", layout.config)
	return layout, nil
}

func findBeads(fsys fs.FS) (*Layout, error) {
	layout := &Layout{Format: issues.Beads}
	paths, err := layout.listFiles(fsys, path.Dir(beads.Path))
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	layout.Paths = paths
	return layout, nil
}

// listFiles returns the plan files in dirs, sorted. It skips symbolic links, because a commit stores only their target paths.
func (l *Layout) listFiles(fsys fs.FS, dirs ...string) (paths []string, err error) {
	for _, dir := range dirs {
		entries, err := fs.ReadDir(fsys, dir)
		if err != nil && !isMissingDir(fsys, dir) {
			return nil, finding.WithLocation(err, dir, 0)
		}
		for _, entry := range entries {
			if filePath := strings.TrimPrefix(dir+"/", "./") + entry.Name(); entry.Type().IsRegular() && l.IsPlanFile(filePath) {
				paths = append(paths, filePath)
			}
		}
	}
	slices.Sort(paths)
	return paths, nil
}

// isMissingDir reports whether dir does not exist, or dir or one of its ancestors is not a directory.
func isMissingDir(fsys fs.FS, dir string) bool {
	for ; dir != "."; dir = path.Dir(dir) {
		if info, err := fs.Stat(fsys, dir); err == nil || errors.Is(err, fs.ErrNotExist) {
			return err != nil || !info.IsDir()
		}
	}
	return false
}

// listBacklogConfigPaths returns the possible paths of Backlog.md's configuration, in order of precedence.
func listBacklogConfigPaths() []string {
	return []string{backlog.RootConfigPath, "backlog/config.yml", "backlog/config.yaml", ".backlog/config.yml", ".backlog/config.yaml"}
}

func isBacklogConfig(filePath string) bool {
	return slices.Contains(listBacklogConfigPaths(), filePath)
}

// MayBePlanFile reports whether [Layout.IsPlanFile] is true for filePath under some configuration.
func MayBePlanFile(filePath string) bool {
	layout := Layout{config: backlog.Config{Directory: path.Dir(path.Dir(filePath))}}
	return layout.IsPlanFile(filePath)
}

// IsPlanFile reports whether filePath, relative to the repository root, can be part of a plan in
// one of the standard locations or in the configured directory of l. l may be nil.
func (l *Layout) IsPlanFile(filePath string) bool {
	dir, name := path.Split(filePath)
	if dir == issues.IssuesDir+"/" || dir == issues.MilestonesDir+"/" {
		return (strings.HasSuffix(name, issues.Extension) || parse.SuggestYAMLName(name) != "") && !strings.HasPrefix(name, ".")
	}
	switch dir = path.Clean(dir); path.Base(dir) {
	case backlog.TasksDir, backlog.CompletedDir, backlog.MilestonesDir:
		planDir := path.Dir(dir)
		return (planDir == "backlog" || planDir == ".backlog" || l != nil && planDir == l.config.Directory) && backlog.ParseID(filePath) != ""
	}
	return filePath == issues.ProjectPath || filePath == beads.Path || isBacklogConfig(filePath)
}

// ParseFile parses data, the content of one of l.Paths. It is safe for concurrent use.
func (l *Layout) ParseFile(filePath string, data []byte) *issues.File {
	switch {
	case l.Format == issues.Beads:
		return beads.Parse(data)
	case isBacklogConfig(filePath):
		_, findings := backlog.ParseConfig(filePath, data)
		return &issues.File{Findings: findings}
	case l.Format == issues.Backlog:
		return l.config.ParseFile(filePath, data)
	case filePath == issues.ProjectPath:
		_, findings := issues.ParseProject(data)
		return &issues.File{Findings: findings}
	case parse.SuggestYAMLName(filePath) != "":
		return issues.ReportMisnamedFile(filePath)
	case path.Dir(filePath) == issues.MilestonesDir:
		return issues.ParseMilestone(filePath, data)
	}
	return issues.ParseIssue(filePath, data)
}

// GetIssuesPath returns the directory or the file that contains the plan's issues.
func (l *Layout) GetIssuesPath() string {
	switch l.Format {
	case issues.Backlog:
		return l.config.Directory
	case issues.Beads:
		return beads.Path
	}
	return issues.IssuesDir
}

// MapIDsToPaths maps issue IDs to paths without reading any file. It returns nil if the format stores all issues in one file.
func (l *Layout) MapIDsToPaths() map[string]string {
	if l.Format == issues.Beads {
		return nil
	}
	pathByID := make(map[string]string, len(l.Paths))
	for _, filePath := range slices.Backward(l.Paths) { // the first path wins for a duplicate ID
		switch dir, name := path.Split(filePath); {
		case dir == issues.IssuesDir+"/" && strings.HasSuffix(name, issues.Extension):
			pathByID[issues.ParseID(filePath)] = filePath
		case path.Base(dir) == backlog.TasksDir || path.Base(dir) == backlog.CompletedDir:
			pathByID[backlog.ParseID(filePath)] = filePath
		}
	}
	return pathByID
}

// ReadDefaultBranch returns default_branch from project.yaml, or "" if it is not set or the file is not a regular file.
func ReadDefaultBranch(fsys fs.FS) (string, error) {
	data, err := fs.ReadFile(fsys, issues.ProjectPath)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		if paths, listErr := new(Layout).listFiles(fsys, path.Dir(issues.ProjectPath)); !slices.Contains(paths, issues.ProjectPath) {
			return "", listErr
		}
		return "", finding.WithLocation(err, issues.ProjectPath, 0)
	}
	project, _ := issues.ParseProject(data) // ParseFile reports the findings
	return project.DefaultBranch, nil
}
