package gitrepo

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"majordomus/usage"
	"majordomus/usage/attribution"
)

// commandRefStore reads refs by running git, for other ref storage formats such as reftable.
type commandRefStore struct{ repo *Repo }

const forEachRefFormat = "--format=%(refname) %(objectname) %(symref)"

// qualifyName returns the name that the current worktree uses for a ref of the worktree that owns gitDir.
func (s commandRefStore) qualifyName(gitDir, name string) string {
	switch {
	case name != "HEAD" || gitDir == s.repo.GitDir:
		return name
	case gitDir == s.repo.CommonDir:
		return "main-worktree/HEAD"
	}
	return "worktrees/" + filepath.Base(gitDir) + "/HEAD"
}

func (s commandRefStore) resolveRef(gitDir, name string) (string, ID, error) {
	if name != "HEAD" {
		line, err := s.repo.runQuery("for-each-ref", "--count=1", forEachRefFormat, name)
		fields, isExactMatch := strings.CutPrefix(line, name+" ")
		if !isExactMatch {
			return name, "", err
		}
		id, target, _ := strings.Cut(fields, " ")
		return cmp.Or(target, name), ID(id), err
	}
	target, err := s.repo.runQuery("symbolic-ref", "--quiet", s.qualifyName(gitDir, name))
	if err != nil {
		return "", "", err
	}
	id, err := s.repo.runQuery("rev-parse", "--quiet", "--verify", s.qualifyName(gitDir, name))
	return cmp.Or(target, name), ID(id), err
}

func (s commandRefStore) listRefs(prefix string) (map[string]ID, error) {
	stdout, err := s.repo.RunGit(nil, "for-each-ref", forEachRefFormat, prefix)
	refs := map[string]ID{}
	for line := range strings.Lines(string(stdout)) {
		if fields := strings.Split(strings.TrimRight(line, " \r\n"), " "); len(fields) == 2 {
			refs[fields[0]] = ID(fields[1])
		}
	}
	return refs, err
}

func (s commandRefStore) walkReflog(gitDir, name string, visit func(reflogEntry) bool) error {
	if _, id, err := s.resolveRef(gitDir, name); id == "" {
		return err
	}
	return s.runReflogCommand(s.qualifyName(gitDir, name), func(_ string, entry reflogEntry) bool { return visit(entry) })
}

func (s commandRefStore) listRenames(since usage.Instant) ([]attribution.ReflogEvent, error) {
	if branches, err := s.listRefs(localRefPrefix); len(branches) == 0 {
		return nil, err
	}
	collectors := map[string]*renameCollector{}
	err := s.runReflogCommand("--branches", func(ref string, entry reflogEntry) bool {
		if collectors[ref] == nil {
			collectors[ref] = &renameCollector{since: since}
		}
		collectors[ref].visitEntry(entry)
		return true
	})
	var renames []attribution.ReflogEvent
	for _, collector := range collectors {
		renames = append(renames, collector.renames...)
	}
	return renames, err
}

func (s commandRefStore) runReflogCommand(refs string, visit func(ref string, entry reflogEntry) bool) error {
	stdout, err := s.repo.RunGit(nil, "log", "--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gD %gs", refs, "--")
	for line := range strings.Lines(string(stdout)) {
		id, rest, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		ref, rest, _ := strings.Cut(rest, "@{")
		digits, message, _ := strings.Cut(rest, "} ")
		seconds, _ := strconv.ParseInt(digits, 10, 64) // as in parseSignature
		if !visit(ref, reflogEntry{usage.NewInstant(time.Unix(seconds, 0)), ID(id), message}) {
			break
		}
	}
	return err
}
