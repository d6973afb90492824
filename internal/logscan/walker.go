package logscan

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"majordomus/internal/parallel"
	"majordomus/usage"
)

const separator = string(filepath.Separator)

// walker collects log files. It follows symbolic links, and visits each real file and directory once.
type walker struct {
	// logs omits the logs that have the stamp in their directory's listing. logCount includes them.
	logs     []*logFile
	logCount int
	failures []File
	seen     map[visitKey]bool

	now      time.Time
	listings Listings
	// usedListingKeys are the keys in listings of the directories that were visited.
	usedListingKeys []string
	// staleDirs are the directories that may differ from their listings.
	staleDirs []*dirContent
}

// visitKey includes the source, so that two sources can share a directory.
type visitKey struct{ source, realPath string }

// node is a path to visit. realPath is absolute, and has no symbolic links.
type node struct{ path, realPath string }

// joinName returns the node of the relative path name, which must be clean.
func (n node) joinName(name string) node {
	path := joinPath(n.path, name)
	if n.realPath == n.path {
		return node{path, path}
	}
	return node{path, joinPath(n.realPath, name)}
}

// joinPath is a faster [filepath.Join] for arguments that are clean.
func joinPath(dir, name string) string {
	if dir == "." {
		return name
	}
	return strings.TrimSuffix(dir, separator) + separator + name
}

// visitResult is what visitNode found at a node.
type visitResult struct {
	exists   bool
	failures []File
	// log is set for a file.
	log *logFile
	// The remaining fields are set for a directory. stale is nil if its listing is current.
	children       []node
	unchangedCount int
	usedListingKey string
	stale          *dirContent
}

// dirContent is a directory's listing, without the stamps of the logs that have changed since.
type dirContent struct {
	listing
	listingKey string
	node       node
	// changedLogs has those logs at the indexes of their entries, and is nil elsewhere.
	changedLogs []*logFile
	hasRemovals bool
}

func newWalker() *walker { return &walker{seen: map[visitKey]bool{}, now: time.Now()} }

// undetectedSource is the placeholder source of a file whose format has not been detected.
var undetectedSource = usage.Source{IsLog: func(string) bool { return true }}

// addRoot adds a file, or the logs of source under a directory. It reports whether path exists and had not been visited.
func (w *walker) addRoot(path string, source *usage.Source) bool {
	realPath, err := filepath.EvalSymlinks(toAbsolute(path))
	if err != nil {
		w.failures = appendFailure(w.failures, path, source, err)
		return false
	}
	return w.addTrees([]node{{filepath.Clean(path), realPath}}, source)
}

// addPattern is addRoot for a path in which one element may be "*", and returns the part before that element.
// It visits only the matching paths, because their siblings can be large directories of other programs.
func (w *walker) addPattern(pattern string, source *usage.Source) (dir string, isNew bool) {
	dir, suffix, hasWildcard := strings.Cut(pattern, separator+"*"+separator)
	if !hasWildcard {
		return dir, w.addRoot(dir, source)
	}
	entries, err := os.ReadDir(dir)
	parent := node{dir, dir}
	if err == nil {
		parent.realPath, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		w.failures = appendFailure(w.failures, dir, source, err)
	}
	roots := make([]node, len(entries))
	for i, entry := range entries {
		roots[i] = parent.joinName(entry.Name() + separator + suffix)
	}
	return dir, w.addTrees(roots, source)
}

// addTrees visits the trees at roots, the nodes of each depth concurrently. It reports whether a root exists and had not been visited.
func (w *walker) addTrees(roots []node, source *usage.Source) (isNew bool) {
	for nodes := roots; len(nodes) > 0; {
		nodes = slices.DeleteFunc(nodes, func(n node) bool { return !w.markVisited(n, source) })
		results := make([]visitResult, len(nodes))
		_ = parallel.For(len(nodes), func(i int) error {
			results[i] = w.visitNode(nodes[i], source)
			return nil // Each result has its own failures.
		})
		nodes = nil
		for _, result := range results {
			isNew = isNew || result.exists
			nodes = append(nodes, result.children...)
			w.addResult(result, source)
		}
	}
	return isNew
}

// markVisited reports whether n had not been visited for source.
func (w *walker) markVisited(n node, source *usage.Source) bool {
	previousCount := len(w.seen)
	w.seen[visitKey{source.Name, n.realPath}] = true
	return len(w.seen) > previousCount
}

func (w *walker) addResult(result visitResult, source *usage.Source) {
	previousCount := len(w.logs)
	w.failures = append(w.failures, result.failures...)
	if result.log != nil {
		w.logs = append(w.logs, result.log)
	}
	if result.usedListingKey != "" {
		w.usedListingKeys = append(w.usedListingKeys, result.usedListingKey)
	}
	if dir := result.stale; dir != nil {
		w.staleDirs = append(w.staleDirs, dir)
		for i, log := range dir.changedLogs {
			if log != nil && w.markVisited(dir.node.joinName(dir.entries[i].name), source) {
				w.logs = append(w.logs, log)
			} else {
				dir.changedLogs[i] = nil
			}
		}
	}
	w.logCount += result.unchangedCount + len(w.logs) - previousCount
}

// visitNode does not modify w, and is called concurrently.
func (w *walker) visitNode(n node, source *usage.Source) visitResult {
	status, err := readStatus(n.path)
	switch {
	case err != nil:
		return visitResult{failures: appendFailure(nil, n.path, source, err)}
	case status.isDir:
		return w.visitDir(n, status.changeTime, source)
	case status.isRegular:
		return visitResult{exists: true, log: &logFile{path: n.path, source: source, stamp: status.stamp.addWAL(n.realPath)}}
	}
	return visitResult{exists: true}
}

// entryBuffers receive the entries of listings, most of which are current and are not needed again.
var entryBuffers = sync.Pool{New: func() any { return new([256]listingEntry) }}

func (w *walker) visitDir(n node, changeTime int64, source *usage.Source) visitResult {
	buffer := entryBuffers.Get().(*[256]listingEntry)
	defer entryBuffers.Put(buffer)
	result := visitResult{exists: true}
	dir := dirContent{node: n, listingKey: source.Name + "\x00" + n.path}
	encoded, hasListing := w.listings[dir.listingKey]
	if hasListing {
		result.usedListingKey = dir.listingKey
	}
	dir.listing = decodeListing(encoded, buffer[:0])
	isStale := !dir.hasCurrentNames(changeTime, w.now)
	if isStale {
		var err error
		dir.listing, dir.hasRemovals, err = readListing(n.path, changeTime, w.now, dir.listing)
		if err != nil {
			result.failures = appendFailure(nil, n.path, source, err)
		}
	}
	for _, entry := range dir.entries {
		switch {
		case entry.kind == kindFile:
		case entry.name == ".git" || entry.name == "node_modules":
			// These are large, and a log-like file in them is a package's sample data.
		case entry.kind == kindDir:
			result.children = append(result.children, n.joinName(entry.name))
		default:
			result.addLink(joinPath(n.path, entry.name), source)
		}
	}
	result.compareLogs(&dir, source)
	if isStale || dir.changedLogs != nil {
		result.stale = new(dir)
		result.stale.entries = slices.Clone(dir.entries)
	}
	return result
}

// compareLogs sets dir.changedLogs, and counts the other logs. It splits a large directory between the CPUs.
func (r *visitResult) compareLogs(dir *dirContent, source *usage.Source) {
	const chunkLength = 512
	var mu sync.Mutex
	_ = parallel.For((len(dir.entries)+chunkLength-1)/chunkLength, func(chunk int) error {
		for i := chunk * chunkLength; i < min((chunk+1)*chunkLength, len(dir.entries)); i++ {
			entry := dir.entries[i]
			path := joinPath(dir.node.path, entry.name)
			if entry.kind != kindFile || entry.name == ".git" || !isLogPath(source, path) {
				continue
			}
			status, err := readStatus(path)
			stamp := status.stamp.addWAL(path)
			mu.Lock()
			switch {
			case err != nil:
				r.failures = appendFailure(r.failures, path, source, err)
			case !status.isRegular:
			case stamp == entry.stamp:
				r.unchangedCount++
			default:
				if dir.changedLogs == nil {
					dir.changedLogs = make([]*logFile, len(dir.entries))
				}
				dir.changedLogs[i] = &logFile{path: path, source: source, stamp: stamp}
			}
			mu.Unlock()
		}
		return nil
	})
}

// addLink adds the target of the symbolic link at path to r.children, if it is a directory or a log.
func (r *visitResult) addLink(path string, source *usage.Source) {
	target, err := readStatus(path)
	if err != nil && !errors.Is(err, fs.ErrPermission) || err == nil && !target.isDir && !isLogPath(source, path) {
		return
	}
	realPath, err := filepath.EvalSymlinks(toAbsolute(path))
	if err != nil {
		r.failures = appendFailure(r.failures, path, source, err)
		return
	}
	r.children = append(r.children, node{path, realPath})
}

// appendFailure appends path to failures as unread, unless err means that it does not exist.
func appendFailure(failures []File, path string, source *usage.Source, err error) []File {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return failures
	}
	log := logFile{path: path, source: source, err: err}
	for _, candidate := range []string{path, filepath.Dir(path)} {
		if info, err := os.Lstat(candidate); err == nil {
			log.stamp = newStamp(candidate, info)
			break
		}
	}
	return append(failures, log.toUnreadFile())
}

func isLogPath(source *usage.Source, path string) bool {
	return source.IsLog != nil && (source.IsLog(path) || source.IsLog(trimCompressionSuffix(path)))
}
