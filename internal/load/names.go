package load

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"majordomus/internal/gitrepo"
	"majordomus/internal/packed"
	"majordomus/issues"
	"majordomus/issues/plans"
	"majordomus/ledger"
)

// UsedNames lists the names that the ID of a new issue or milestone must not collide with.
type UsedNames struct {
	// Records is indexed by the issues or milestones directory, then by lower-case ID.
	Records map[string]map[string]UsedID
	// Slugs contains the slug of each task in the ledger.
	Slugs    map[string]bool
	Branches []gitrepo.Branch

	repo *Repository
}

// UsedID is an ID in its original case.
type UsedID struct {
	ID   string
	path string
	// worktree names the first worktree that has the record, or is "" if only a commit does.
	worktree string
}

// committedNames lists the record files and the ledger's tasks that the history of Tips has contained.
type committedNames struct {
	Tips               []gitrepo.ID
	RecordPaths, Slugs []string
}

// ListNamesInUse collects the names in work, in the clone's other worktrees, and in the history
// of HEAD and of every local and remote-tracking branch. It reads no file.
func (r *Repository) ListNamesInUse(work *Revision) (UsedNames, error) {
	names := UsedNames{Records: map[string]map[string]UsedID{issues.IssuesDir: {}, issues.MilestonesDir: {}}, Slugs: map[string]bool{}, repo: r}
	if err := work.addSlugs(names.Slugs); err != nil {
		return names, err
	}
	if err := names.addRecords(work); err != nil {
		return names, err
	}
	worktrees, err := r.ListWorktrees()
	if err != nil {
		return names, err
	}
	for _, worktree := range worktrees {
		if worktree.GitDir != r.GitDir {
			// Another worktree that is unreadable must not block this one. check reports a duplicate ID later.
			_ = names.addRecords(&Revision{Name: "the worktree " + worktree.Dir, Files: diskFS(worktree.Dir)})
		}
	}
	if names.Branches, err = r.ListBranches(); err != nil {
		return names, err
	}
	committed, err := r.loadCommittedNames(work, names.Branches)
	for _, file := range committed.RecordPaths {
		names.addRecord(path.Dir(file), path.Base(file), "")
	}
	for _, slug := range committed.Slugs {
		names.Slugs[slug] = true
	}
	return names, err
}

// loadCommittedNames extends the cached names by the commits that HEAD and branches have gained since.
func (r *Repository) loadCommittedNames(work *Revision, branches []gitrepo.Branch) (committedNames, error) {
	const slot = "committed names"
	_, head, err := r.ReadHead()
	if err != nil {
		return committedNames{}, err
	}
	key := strconv.FormatBool(r.IsShallow()) // the tips of a shallow clone gain ancestors
	var names committedNames
	if data, ok := r.cache.Get(slot, key); ok {
		names, _ = packed.Decode[committedNames](string(data))
	}
	tips := []gitrepo.ID{head}
	for _, branch := range branches {
		tips = append(tips, branch.Tip)
	}
	tips = slices.DeleteFunc(sortDistinct(tips), func(tip gitrepo.ID) bool { return tip == "" })
	newTips := slices.DeleteFunc(slices.Clone(tips), func(tip gitrepo.ID) bool { return slices.Contains(names.Tips, tip) })
	if len(newTips) == 0 {
		return names, nil
	}
	paths, err := r.ListAddedPaths(newTips, names.Tips, issues.IssuesDir, issues.MilestonesDir)
	if err != nil {
		return names, err
	}
	slugs, err := r.listLedgerSlugs(work, newTips)
	if err != nil {
		return names, err
	}
	names = committedNames{tips, sortDistinct(append(names.RecordPaths, paths...)), sortDistinct(append(names.Slugs, slugs...))}
	r.cache.Put(slot, key, packed.Encode(names))
	return names, nil
}

func sortDistinct[T cmp.Ordered](values []T) []T {
	slices.Sort(values)
	return slices.Compact(values)
}

// listLedgerSlugs returns the slugs of the segments in commits, except those in a pack that work has.
func (r *Repository) listLedgerSlugs(work *Revision, commits []gitrepo.ID) ([]string, error) {
	visitedPacks, err := work.listPacks()
	if err != nil {
		return nil, err
	}
	slugs := map[string]bool{}
	visited := map[string]bool{}
	for _, commit := range commits {
		tree, err := r.ReadTree(commit)
		if err != nil {
			return nil, err
		}
		treeID, err := tree.FindID(ledger.Dir)
		if err != nil {
			return nil, err
		}
		err = r.walkTreeOnce(ledger.Dir, treeID, visited, func(file string) {
			if segment, ok := ledger.ParseName(file); ok {
				slugs[segment.Slug] = true
			}
		})
		if err != nil {
			return nil, err
		}
		packs, err := r.listTreePacks(tree)
		if err != nil {
			return nil, err
		}
		for _, pack := range packs {
			if !slices.ContainsFunc(visitedPacks, func(other *packFile) bool { return other.name == pack.name }) {
				visitedPacks = append(slices.Clip(visitedPacks), pack)
				// A corrupt pack on another branch must not block this one. check reports it.
				_ = pack.addSlugs(slugs)
			}
		}
	}
	return slices.Collect(maps.Keys(slugs)), nil
}

func (r *Revision) addSlugs(slugs map[string]bool) error {
	segments, err := r.ListLoose(ledger.Filter{})
	if err != nil {
		return err
	}
	for _, segment := range segments {
		slugs[segment.Name.Slug] = true
	}
	packs, err := r.listPacks()
	for _, pack := range packs {
		if err := pack.addSlugs(slugs); err != nil {
			return err
		}
	}
	return err
}

// addSlugs reads only the pack's header. It adds nothing for a corrupt one.
func (p *packFile) addSlugs(slugs map[string]bool) error {
	pack, err := p.open()
	if err != nil {
		return ledger.IgnoreCorruption(err)
	}
	for _, slug := range pack.ListSlugs() {
		slugs[slug] = true
	}
	return nil
}

// walkTreeOnce calls visit for each file under dir. Branches share most trees, so it skips those in visited.
func (r *Repository) walkTreeOnce(dir string, treeID gitrepo.ID, visited map[string]bool, visit func(file string)) error {
	if visited[dir+string(treeID)] {
		return nil
	}
	visited[dir+string(treeID)] = true
	entries, err := r.ReadTreeEntries(treeID)
	for _, entry := range entries {
		if file := dir + "/" + entry.Name; !entry.Mode.IsDir() {
			visit(file)
		} else if err := r.walkTreeOnce(file, entry.ID, visited, visit); err != nil {
			return err
		}
	}
	return err
}

func (n UsedNames) addRecords(revision *Revision) error {
	for dir := range n.Records {
		entries, err := revision.readDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			n.addRecord(dir, entry.Name(), revision.Name)
		}
	}
	return nil
}

func (n UsedNames) addRecord(dir, name, worktree string) {
	id := issues.ParseID(name)
	key := strings.ToLower(id)
	if records := n.Records[dir]; records != nil && records[key].ID == "" && plans.MayBePlanFile(dir+"/"+name) {
		records[key] = UsedID{id, dir + "/" + name, worktree}
	}
}

// FindLocation describes where the record of used is, for a message.
func (n UsedNames) FindLocation(used UsedID) (string, error) {
	if used.worktree != "" {
		return used.worktree, nil
	}
	for _, branch := range n.Branches {
		tree, err := n.repo.ReadTree(branch.Tip)
		if err != nil {
			return "", err
		}
		if blobID, err := tree.FindID(used.path); blobID != "" || err != nil {
			return "the branch " + branch.String(), err
		}
	}
	return "the history, by a record that was deleted", nil
}
