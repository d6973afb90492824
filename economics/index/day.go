package index

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"majordomus/internal/packed"
	"majordomus/internal/parallel"
	"majordomus/ledger"
	"majordomus/usage"
)

// day is one UTC day of the ledger. It does not keep its segments, which are listed only if the cache lacks the day.
type day struct {
	start usage.Instant
	fold  *ledgerFold
	// contentID is a hash of the segments' names, which contain their digests.
	contentID hash
	// version is a hash of the day's entry in [ledger.DayVersions], or zero if that is unknown.
	version hash
	// isValid is true once every segment is known to match its name.
	isValid bool
	resolution
	hashes dayHashes
	// A day that was loaded for its hashes may keep its content, or that in encoded form, which is several times smaller.
	content *content
	encoded *encodedContent
}

// encodedContent is a content in two parts. Decoded labels refer to the bytes of Rest, so those of Cells can be freed earlier.
type encodedContent struct{ Cells, Rest string }

func (c *content) encodeContent() *encodedContent {
	rest := *c
	rest.Cells = nil
	return &encodedContent{Cells: string(packed.Encode(c.Cells)), Rest: string(packed.Encode(rest))}
}

func (e *encodedContent) decodeContent() (*content, bool) {
	decoded, isRestValid := packed.Decode[content](e.Rest)
	cells, isCellsValid := packed.Decode[[]cell](e.Cells)
	decoded.Cells = cells
	return &decoded, isRestValid && isCellsValid
}

// cachedDay is the value of a day's slot. Hashes is an encoded dayHashes, which most queries do not need.
type cachedDay struct {
	Content encodedContent
	Hashes  string
}

type hash = [sha256.Size]byte

// dayHashes has sorted 64-bit hashes of a day's keys and sessions. A collision only
// keeps some requests as rows.
type dayHashes struct {
	Keys, Sessions, IndirectSessions []uint64
	HasReferences                    bool
	// GatewayDays are the days on which the day's gateway rows can repeat requests.
	GatewayDays []usage.Instant
}

func (d *day) overlapsPeriod(query Query) bool {
	return d.start+usage.DayLength > query.Since && (query.Until == 0 || d.start < query.Until)
}

func computeContentID(start usage.Instant, segments []ledger.Segment) hash {
	names := []byte(start.String())
	for _, s := range segments {
		names = append(append(append(names, s.Name.Slug...), '.'), s.Name.Digest...)
		if s.Merged {
			names = append(names, '+')
		}
		names = append(names, '\n')
	}
	return sha256.Sum256(names)
}

// loader gets days from the cache, or builds them. Its methods may run concurrently on different days.
type loader struct {
	days        *ledger.Days
	query       Query
	fingerprint string
	// verified concatenates the version and the content ID of the days that were found valid, newest first.
	// A cached day with any other version has to be read and hashed before it is trusted.
	verified   []byte
	contentIDs map[hash]hash
	// keptBytes counts the encoded content that days keep.
	keptBytes atomic.Int64
	// pricesLock guards query.Prices.
	pricesLock sync.Mutex
}

const (
	verifiedSlot       = "index versions"
	verifiedEntryBytes = 2 * sha256.Size
	// maxKeptBytes bounds keptBytes. The other days are read from the cache again.
	maxKeptBytes = 16 << 20
)

func newLoader(days *ledger.Days, query Query) *loader {
	l := &loader{days: days, query: query, contentIDs: map[hash]hash{}}
	if query.Cache == nil {
		return l
	}
	l.fingerprint = query.Prices.Fingerprint()
	if data, found := query.Cache.Get(verifiedSlot, ""); found {
		l.verified = data
		for entry := range slices.Chunk(data, verifiedEntryBytes) {
			l.contentIDs[hash(entry)] = hash(entry[sha256.Size:])
		}
	}
	return l
}

// listDays returns the source's days in order. Those whose version was verified before have their contentID.
func (l *loader) listDays() (days []*day) {
	versions := l.days.Versions
	for _, start := range versions.ListDays() {
		d := &day{start: start}
		if versions[start] != "" {
			d.version = sha256.Sum256([]byte(start.String() + versions[start]))
			d.contentID, d.isValid = l.contentIDs[d.version]
		}
		days = append(days, d)
	}
	return days
}

// listSegments lists the segments of d, and sets its contentID.
func (l *loader) listSegments(d *day) ([]ledger.Segment, error) {
	segments, err := l.days.List(d.start)
	d.contentID = computeContentID(d.start, segments)
	return segments, err
}

// verifyDay checks whether every segment of d matches its name. An error is reported by the rebuild that follows.
func (l *loader) verifyDay(d *day) bool {
	if !d.isValid {
		segments, err := l.listSegments(d)
		d.isValid = err == nil && !slices.ContainsFunc(segments, func(s ledger.Segment) bool {
			isIntact, _ := s.IsIntact()
			return !isIntact
		})
	}
	return d.isValid
}

// identifyDays sets the days' content IDs, and returns one for the whole ledger.
func (l *loader) identifyDays(days []*day) (string, error) {
	err := parallel.For(len(days), func(i int) (err error) {
		if days[i].contentID == (hash{}) {
			_, err = l.listSegments(days[i])
		}
		return err
	})
	id := sha256.New()
	for _, d := range days {
		id.Write(d.contentID[:])
	}
	return fmt.Sprintf("%x", id.Sum(nil)), err
}

// verifyDays reports whether every day is valid, and records the versions of those that
// are. It keeps some older versions, which may be another worktree's or a commit's.
func (l *loader) verifyDays(days []*day) bool {
	_ = parallel.For(len(days), func(i int) error {
		l.verifyDay(days[i])
		return nil
	})
	var data []byte
	for _, d := range days {
		if _, isKnown := l.contentIDs[d.version]; d.isValid && d.version != (hash{}) && !isKnown {
			data = append(append(data, d.version[:]...), d.contentID[:]...)
		}
	}
	if len(data) > 0 {
		maxOldBytes := (8*len(days) + 64) * verifiedEntryBytes
		l.query.Cache.Put(verifiedSlot, "", append(data, l.verified[:min(len(l.verified), maxOldBytes)]...))
	}
	return !slices.ContainsFunc(days, func(d *day) bool { return !d.isValid })
}

// loadHashes sets d.hashes.
func (l *loader) loadHashes(d *day) error {
	err := l.loadDay(d, true)
	if l.query.Cache != nil && d.encoded != nil {
		d.content = nil
		if l.keptBytes.Add(int64(len(d.encoded.Cells)+len(d.encoded.Rest))) > maxKeptBytes {
			d.encoded = nil
		}
	}
	return err
}

// takeContent returns the content of d, with the rows that its resolution and the query's period select, and releases it.
func (l *loader) takeContent(d *day) (*content, error) {
	for _, boundary := range []usage.Instant{l.query.Since, l.query.Until} {
		if boundary.StartOfDay() == d.start && boundary%CellDuration != 0 {
			d.Exact.Slots = append(d.Exact.Slots, boundary/CellDuration)
		}
	}
	if !d.Exact.isEmpty() || d.content == nil && d.encoded == nil {
		if err := l.loadDay(d, false); err != nil {
			return nil, err
		}
	}
	taken := d.content
	if taken == nil {
		var isValid bool
		taken, isValid = d.encoded.decodeContent()
		if !isValid {
			return nil, fmt.Errorf("the cached index of %s cannot be decoded", d.start)
		}
	}
	d.content = nil
	d.encoded = nil
	d.hashes = dayHashes{}
	return taken, nil
}

// loadDay gets d from the cache, or builds it.
func (l *loader) loadDay(d *day, needsHashes bool) error {
	d.content = nil
	d.encoded = nil
	cache := l.query.Cache
	if cache == nil {
		return l.buildDay(d)
	}
	slot := fmt.Sprint("index ", d.start, d.Exact.isEmpty())
	formatKey := func() string { return fmt.Sprintf("%x %s %v", d.contentID, l.fingerprint, d.Exact) }
	if data, found := cache.Get(slot, formatKey()); found && l.verifyDay(d) {
		cached, isValid := packed.Decode[cachedDay](string(data))
		if isValid && needsHashes {
			d.hashes, isValid = packed.Decode[dayHashes](cached.Hashes)
		}
		if isValid {
			d.encoded = &encodedContent{Cells: strings.Clone(cached.Content.Cells), Rest: strings.Clone(cached.Content.Rest)}
			return nil
		}
	}
	if err := l.buildDay(d); err != nil || !d.isValid {
		return err
	}
	d.encoded = d.content.encodeContent()
	cache.Put(slot, formatKey(), packed.Encode(cachedDay{Content: *d.encoded, Hashes: string(packed.Encode(d.hashes))}))
	return nil
}
