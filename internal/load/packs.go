package load

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/parallel"
	"majordomus/ledger"
)

// packFile is a pack in a commit or on disk. Its functions are memoized.
type packFile struct {
	name ledger.PackName
	// id is "" for a file on disk.
	id gitrepo.ID
	// open reads the header, and verify the whole file. Both return a *ledger.Corruption for an invalid pack.
	open   func() (*ledger.Pack, error)
	verify func() error
	// getVersion returns a value that changes whenever the file does, or "".
	getVersion func() string
}

func newPackFile(name ledger.PackName, reader io.ReaderAt, readAll func() ([]byte, error)) *packFile {
	describeError := func(err error) error {
		if errors.Is(err, gitrepo.ErrTooLarge) || errors.Is(err, errInvalidPackFile) {
			return ledger.NewPackCorruption(name, errInvalidPackFile.Error())
		} else if ledger.IgnoreCorruption(err) != nil {
			return finding.WithLocation(err, name.String(), 0)
		}
		return err
	}
	return &packFile{
		name: name,
		open: sync.OnceValues(func() (*ledger.Pack, error) {
			pack, err := ledger.OpenPack(name, reader)
			return pack, describeError(err)
		}),
		verify: sync.OnceValue(func() error {
			data, err := readAll()
			if err == nil {
				err = ledger.VerifyPack(name, data)
			}
			return describeError(err)
		}),
	}
}

func comparePacks(a, b *packFile) int {
	return cmp.Or(cmp.Compare(a.name.Month, b.name.Month), cmp.Compare(a.name.Digest, b.name.Digest))
}

var errInvalidPackFile = errors.New("it is not a regular file of at most 64 MiB")

// getPackBlob returns the pack that a blob contains. All revisions share it, so it is read once.
func (r *Repository) getPackBlob(name ledger.PackName, id gitrepo.ID) *packFile {
	key := formatPackedID(name, id)
	cached, found := r.packBlobs.Load(key)
	if !found {
		pack := newPackFile(name, r.OpenBlob(id, ledger.MaxPackBytes), func() ([]byte, error) { return r.ReadBlob(id, ledger.MaxPackBytes) })
		pack.id = id
		pack.getVersion = func() string { return string(key) }
		cached, _ = r.packBlobs.LoadOrStore(key, pack)
	}
	return cached.(*packFile)
}

// diskPack is the absolute path of a pack. It opens the file for each read, so it needs no closing.
type diskPack string

func (d diskPack) checkFile() error {
	info, err := os.Lstat(string(d))
	if err == nil && (!info.Mode().IsRegular() || info.Size() > ledger.MaxPackBytes) {
		return errInvalidPackFile
	}
	return err
}

func (d diskPack) ReadAt(buffer []byte, offset int64) (int, error) {
	if err := d.checkFile(); err != nil {
		return 0, err
	}
	file, err := os.Open(string(d))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.ReadAt(buffer, offset)
}

func (d diskPack) readAll() ([]byte, error) {
	if err := d.checkFile(); err != nil {
		return nil, err
	}
	return os.ReadFile(string(d))
}

// listPacks returns the revision's packs, sorted by name.
func (r *Revision) listPacks() ([]*packFile, error) {
	r.packsOnce.Do(func() {
		if r.tree != nil {
			r.packs, r.packsErr = r.repo.listTreePacks(r.tree)
		} else {
			r.packs, r.packsErr = r.listDiskPacks()
		}
	})
	return r.packs, r.packsErr
}

// listTreePacks caches its result by directory, because consecutive commits have the same packs.
func (r *Repository) listTreePacks(tree *gitrepo.Tree) (packs []*packFile, err error) {
	dirID, err := tree.FindID(ledger.PacksDir)
	if dirID == "" {
		return nil, err
	}
	if cached, found := r.packsByDir.Load(dirID); found {
		return cached.([]*packFile), nil
	}
	entries, err := tree.ListEntries(ledger.PacksDir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if name, ok := ledger.ParsePackName(ledger.PacksDir + "/" + entry.Name); ok && !entry.Mode.IsDir() {
			packs = append(packs, r.getPackBlob(name, entry.ID))
		}
	}
	r.packsByDir.Store(dirID, packs)
	return packs, nil
}

func (r *Revision) listDiskPacks() (packs []*packFile, err error) {
	entries, err := r.readDir(ledger.PacksDir)
	for _, entry := range entries {
		name, ok := ledger.ParsePackName(ledger.PacksDir + "/" + entry.Name())
		if !ok || entry.IsDir() {
			continue
		}
		file := diskPack(r.repo.Root + "/" + name.String())
		if r.sparseIndex != nil && errors.Is(file.checkFile(), fs.ErrNotExist) {
			id, err := r.sparseIndex.FindID(name.String())
			if err != nil {
				return nil, err
			}
			packs = append(packs, r.repo.getPackBlob(name, id))
			continue
		}
		pack := newPackFile(name, file, file.readAll)
		pack.getVersion = sync.OnceValue(func() string { return r.getFileVersion(name.String()) })
		packs = append(packs, pack)
	}
	return packs, err
}

func (p *packFile) overlapsFilter(filter ledger.Filter) bool {
	return filter.Overlaps(p.name.Month, p.name.Month+maxMonthLength) && filter.Overlaps(p.name.Month, p.name.GetLastDay())
}

// List returns the segments that match filter, which must overlap the pack. A pack with an invalid header is one
// unreadable segment, whatever tasks filter selects.
func (p *packFile) List(filter ledger.Filter) ([]ledger.Segment, error) {
	pack, err := p.open()
	if corruption, isCorrupt := errors.AsType[*ledger.Corruption](err); isCorrupt {
		return []ledger.Segment{ledger.NewUnreadableSegment(*corruption, max(p.name.Month, filter.From.StartOfDay()))}, nil
	} else if err != nil {
		return nil, err
	}
	return pack.List(filter)
}

// listPackedSegments returns a list for each pack. Packs may overlap.
func listPackedSegments(packs []*packFile, filter ledger.Filter) ([][]ledger.Segment, error) {
	packs = slices.DeleteFunc(slices.Clone(packs), func(p *packFile) bool { return !p.overlapsFilter(filter) })
	lists := make([][]ledger.Segment, len(packs))
	return lists, parallel.For(len(packs), func(i int) (err error) {
		lists[i], err = packs[i].List(filter)
		return err
	})
}

// findSegment returns the segment called name, if the pack lists it.
func (p *packFile) findSegment(name ledger.Name) (ledger.Segment, bool, error) {
	if name.Day < p.name.Month || name.Day >= p.name.Month+maxMonthLength {
		return ledger.Segment{}, false, nil
	}
	pack, err := p.open()
	if err != nil {
		return ledger.Segment{}, false, ledger.IgnoreCorruption(err)
	}
	return pack.Find(name)
}

// packTest decides whether a pack's copy of a segment counts.
type packTest func(*packFile, ledger.Segment) (bool, error)

// isListed accepts any copy. It reads no segment.
func isListed(*packFile, ledger.Segment) (bool, error) { return true, nil }

// isIntact accepts a copy that matches its digest.
func isIntact(_ *packFile, segment ledger.Segment) (bool, error) { return segment.IsIntact() }

// isVerified accepts a copy in a pack that is valid as a whole. Only such a copy can replace another.
func isVerified(pack *packFile, _ ledger.Segment) (bool, error) {
	err := pack.verify()
	return err == nil, ledger.IgnoreCorruption(err)
}

// findPacked returns the first copy of a segment in packs that accept allows.
func findPacked(packs []*packFile, name ledger.Name, accept packTest) (segment ledger.Segment, found bool, err error) {
	for _, pack := range packs {
		segment, found, err = pack.findSegment(name)
		if found {
			found, err = accept(pack, segment)
		}
		if found || err != nil {
			break
		}
	}
	return segment, found, err
}

func (r *Revision) findPackedSegment(name ledger.Name, accept packTest) (ledger.Segment, bool, error) {
	packs, err := r.listPacks()
	if err != nil {
		return ledger.Segment{}, false, err
	}
	return findPacked(packs, name, accept)
}

func (r *Revision) hasPackedSegment(name ledger.Name, accept packTest) (bool, error) {
	_, found, err := r.findPackedSegment(name, accept)
	return found, err
}

// IsInValidPack reports whether one of the revision's packs has the segment and is valid as a whole.
func (r *Revision) IsInValidPack(name ledger.Name) (bool, error) {
	return r.hasPackedSegment(name, isVerified)
}

// VerifyPacks returns the corruption of each invalid pack of the revision.
func (r *Revision) VerifyPacks() ([]*ledger.Corruption, error) {
	packs, err := r.listPacks()
	if err != nil {
		return nil, err
	}
	return verifyPacks(packs)
}

func verifyPacks(packs []*packFile) ([]*ledger.Corruption, error) {
	corruptions := make([]*ledger.Corruption, len(packs))
	err := parallel.For(len(packs), func(i int) error {
		err := packs[i].verify()
		corruptions[i], _ = errors.AsType[*ledger.Corruption](err)
		return ledger.IgnoreCorruption(err)
	})
	return slices.DeleteFunc(corruptions, func(c *ledger.Corruption) bool { return c == nil }), err
}

// VisitRestorablePacks calls visit with a valid copy, from the first parents of the commit r, of each of its packs that work lacks or has corrupt.
func (r *Revision) VisitRestorablePacks(work *Revision, visit func(ledger.PackFile) error) error {
	committed, err := r.listPacks()
	present, workErr := work.listPacks()
	if err := cmp.Or(err, workErr); err != nil {
		return err
	}
	for _, pack := range committed {
		if slices.ContainsFunc(present, func(other *packFile) bool { return other.name == pack.name && other.verify() == nil }) {
			continue
		}
		data, err := r.readValidPack(pack.name)
		if data != nil {
			err = visit(ledger.PackFile{Name: pack.name, Data: data})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readValidPack returns the newest valid version of a pack in the first parents of r, or nil.
func (r *Revision) readValidPack(name ledger.PackName) ([]byte, error) {
	commits, _, err := r.listFirstParents(func(*gitrepo.Commit) bool { return true })
	for _, commit := range commits {
		tree, err := r.repo.ReadTree(commit.ID)
		if err != nil {
			return nil, err
		}
		id, err := tree.FindID(name.String())
		if id == "" {
			return nil, err
		}
		if err := r.repo.getPackBlob(name, id).verify(); err == nil {
			return r.repo.ReadBlob(id, ledger.MaxPackBytes)
		} else if ledger.IgnoreCorruption(err) != nil {
			return nil, err
		}
	}
	return nil, err
}
