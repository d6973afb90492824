package load

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"majordomus/internal/parallel"
	"majordomus/issues"
	"majordomus/issues/plans"
	"majordomus/schemas"
)

// Plan is a revision's plan. Its files are parsed on demand.
type Plan struct {
	revision *Revision
	// layout is nil if the revision has no plan.
	layout *plans.Layout
	// pathsByID is nil if the plan's format stores all issues in one file.
	pathsByID map[string]string
	// loadFiles returns one file for each of layout.Paths. It and loadWhole are memoized.
	loadFiles   func() ([]*issues.File, error)
	loadWhole   func() (*issues.Plan, error)
	lookupCount atomic.Int64
}

// LoadPlan returns the revision's plan, which is empty if the revision has none.
func (r *Revision) LoadPlan() (*Plan, error) {
	r.planOnce.Do(func() {
		r.plan = &Plan{revision: r}
		r.plan.loadFiles = sync.OnceValues(r.plan.parseFilesWithCache)
		r.plan.loadWhole = sync.OnceValues(r.plan.buildWhole)
		r.plan.layout, r.planErr = plans.FindLayout(r.Files)
		if r.plan.layout != nil {
			r.plan.pathsByID = r.plan.layout.MapIDsToPaths()
		}
	})
	return r.plan, r.planErr
}

// compileSchemasEarly starts to compile the schemas of a commit's native plan, so that the first lookup need
// not wait for them. Compiling has no other effect, and the lookup reports any error.
func (r *Revision) compileSchemasEarly() {
	for dir, schemaName := range map[string]string{issues.IssuesDir: "issue", issues.MilestonesDir: "milestone"} {
		if id, _ := r.tree.FindID(dir); id != "" {
			go func() { _, _ = schemas.Compile(schemaName) }()
		}
	}
}

// Exists reports whether the revision has a plan.
func (p *Plan) Exists() bool { return p.layout != nil }

// IsPlanFile reports whether path can be part of the plan, or of one in a standard location.
func (p *Plan) IsPlanFile(path string) bool { return p.layout.IsPlanFile(path) }

// ListIssueIDs returns the issue IDs in no particular order.
func (p *Plan) ListIssueIDs() (ids []string, err error) {
	if p.layout == nil || p.pathsByID != nil {
		return slices.Collect(maps.Keys(p.pathsByID)), nil
	}
	whole, err := p.LoadAll()
	if err != nil {
		return nil, err
	}
	for _, issue := range whole.Issues() {
		ids = append(ids, issue.ID)
	}
	return ids, nil
}

// FindIssue returns the issue with exactly the given ID, or nil. It parses only that issue's
// file, until there have been so many lookups that loading the cached plan is cheaper.
func (p *Plan) FindIssue(id string) (*issues.Issue, error) {
	const maxSingleFileLookups = 64
	path, hasOwnFile := p.pathsByID[id]
	if !hasOwnFile && (p.layout == nil || p.pathsByID != nil) {
		return nil, nil
	}
	lookupCount := p.lookupCount.Add(1)
	if hasOwnFile && lookupCount <= maxSingleFileLookups {
		file, err := p.parseFile(path)
		if err != nil || len(file.Issues) == 0 {
			return nil, err
		}
		return file.Issues[0], nil
	}
	whole, err := p.LoadAll()
	if err != nil {
		return nil, err
	}
	return whole.FindIssue(id), nil
}

// LoadAll returns all issues and milestones with their derived state, or nil if the revision has no plan.
func (p *Plan) LoadAll() (*issues.Plan, error) { return p.loadWhole() }

// LoadWithFile is [Plan.LoadAll] as if the plan's file at path contained data.
func (p *Plan) LoadWithFile(path string, data []byte) (*issues.Plan, error) {
	files, err := p.loadFiles()
	if err != nil {
		return nil, err
	}
	index, ok := slices.BinarySearch(p.layout.Paths, path)
	if !ok {
		return nil, fmt.Errorf("%s is not a file of the plan", path)
	}
	files = slices.Clone(files)
	files[index] = p.layout.ParseFile(path, data)
	return issues.NewPlan(files), nil
}

func (p *Plan) parseFile(path string) (*issues.File, error) {
	data, err := p.revision.readFile(path)
	return p.layout.ParseFile(path, data), err
}

func (p *Plan) buildWhole() (*issues.Plan, error) {
	if p.layout == nil {
		return nil, nil
	}
	files, err := p.loadFiles()
	if err != nil {
		return nil, err
	}
	return issues.NewPlan(files), nil
}

// reuseParsedFiles makes p take its unchanged files from base, if both have the same format and settings.
func (p *Plan) reuseParsedFiles(base *Plan, isChanged func(path string) bool) {
	p.loadFiles = sync.OnceValues(func() (files []*issues.File, err error) {
		var basePaths []string
		var baseFiles []*issues.File
		if base.layout != nil && base.layout.Format == p.layout.Format && base.layout.CacheKey == p.layout.CacheKey {
			basePaths = base.layout.Paths
			baseFiles, err = base.loadFiles()
			if err != nil {
				return nil, err
			}
		}
		files = make([]*issues.File, len(p.layout.Paths))
		return files, parallel.For(len(files), func(i int) (err error) {
			path := p.layout.Paths[i]
			if index, ok := slices.BinarySearch(basePaths, path); ok && !isChanged(path) {
				files[i] = baseFiles[index]
			} else {
				files[i], err = p.parseFile(path)
			}
			return err
		})
	})
}
