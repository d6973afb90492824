package load

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"majordomus/internal/parallel"
	"majordomus/issues"
)

// FindMilestone returns the native milestone whose ID is id in any letter case, or nil. It parses only that file.
func (p *Plan) FindMilestone(id string) (*issues.Milestone, error) {
	if p.layout == nil || p.layout.Format != issues.Native {
		return nil, nil
	}
	expectedPath := issues.MilestonesDir + "/" + id + issues.Extension
	index, isFound := slices.BinarySearch(p.layout.Paths, expectedPath)
	if !isFound {
		index = slices.IndexFunc(p.layout.Paths, func(file string) bool { return strings.EqualFold(file, expectedPath) })
	}
	if index < 0 {
		return nil, nil
	}
	file, err := p.parseFile(p.layout.Paths[index])
	if err != nil || len(file.Milestones) == 0 {
		return nil, err
	}
	return file.Milestones[0], nil
}

// ListMilestoneIssueIDs returns the IDs of the native issues whose milestone is id in any letter case.
// It parses only the files that contain id, includes those that are broken, and caches the result for a commit.
func (p *Plan) ListMilestoneIssueIDs(id string) ([]string, error) {
	if p.layout == nil || p.layout.Format != issues.Native {
		return nil, nil
	}
	if p.revision.tree == nil {
		return p.searchMilestoneIssues(id)
	}
	cache := p.revision.repo.cache
	slot := "milestone " + id
	treeID, err := p.revision.tree.FindID(path.Dir(issues.IssuesDir))
	if err != nil {
		return nil, err
	}
	if data, isCached := cache.Get(slot, string(treeID)); isCached {
		return strings.FieldsFunc(string(data), func(r rune) bool { return r == '/' }), nil
	}
	ids, err := p.searchMilestoneIssues(id)
	if err == nil {
		cache.Put(slot, string(treeID), []byte(strings.Join(ids, "/"))) // an ID is a file name
	}
	return ids, err
}

func (p *Plan) searchMilestoneIssues(milestoneID string) ([]string, error) {
	paths := p.layout.Paths
	ids := make([]string, len(paths))
	err := parallel.For(len(paths), func(i int) error {
		if path.Dir(paths[i]) != issues.IssuesDir {
			return nil
		}
		data, err := p.revision.readFile(paths[i])
		if err != nil || !mayContainID(data, milestoneID) {
			return err
		}
		for _, issue := range p.layout.ParseFile(paths[i], data).Issues {
			if issue.IsBroken || strings.EqualFold(issue.Milestone, milestoneID) {
				ids[i] = issue.ID
			}
		}
		return nil
	})
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" }), err
}

// mayContainID reports whether a value in the YAML text data may equal id in any letter case.
// UTF-16, and an escape sequence or a quote within a value, can spell id with other bytes.
func mayContainID(data []byte, id string) bool {
	if bytes.IndexByte(data, 0) >= 0 || strings.ContainsAny(id, `'" `) ||
		bytes.Contains(data, []byte(`\x`)) || bytes.Contains(data, []byte(`\u`)) || bytes.Contains(data, []byte(`\U`)) || bytes.Contains(data, []byte("\\\n")) {
		return true
	}
	lowerID := bytes.ToLower([]byte(id))
	for rest := bytes.ToLower(data); ; {
		_, after, isFound := bytes.Cut(rest, lowerID)
		if !isFound || len(after) == 0 || after[0] < '0' || after[0] > '9' { // M12 is not M1
			return isFound
		}
		rest = rest[len(rest)-len(after)-len(lowerID)+1:]
	}
}
