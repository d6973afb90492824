package index

import (
	"fmt"
	"slices"

	"majordomus/internal/packed"
	"majordomus/internal/parallel"
	"majordomus/usage"
)

// resolution is how a day relates to other days, of its own ledger or another.
type resolution struct {
	Exact rowSelector
	// IsLinked is true if the exact rows must be resolved together with another day's.
	IsLinked bool
	// HasReferences is true if the day has events that another day's can refer to.
	HasReferences bool
}

// resolveDays returns the days of each of folds in turn, with their resolutions. Those take
// every day's keys, so they are cached for as long as all the ledgers are unchanged.
func resolveDays(folds []*ledgerFold) (days []*day, err error) {
	hasCache := !slices.ContainsFunc(folds, func(f *ledgerFold) bool { return f.query.Cache == nil })
	var ledgerIDs []string
	if hasCache || len(folds) > 1 {
		for _, fold := range folds {
			id, err := fold.identifyDays(fold.ownDays)
			if err != nil {
				return nil, err
			}
			ledgerIDs = append(ledgerIDs, id)
		}
		dropCopiedDays(folds)
	}
	for _, fold := range folds {
		days = append(days, fold.ownDays...)
	}
	isValid := func() bool {
		return !slices.ContainsFunc(folds, func(f *ledgerFold) bool { return !f.verifyDays(f.ownDays) })
	}
	cache := folds[0].query.Cache
	slot := fmt.Sprint("index resolutions ", len(folds) > 1)
	key := fmt.Sprint(ledgerIDs)
	var resolutions []resolution
	if hasCache {
		data, found := cache.Get(slot, key)
		if found {
			resolutions, found = packed.Decode[[]resolution](string(data))
		}
		if found && isValid() {
			for i, d := range days {
				d.resolution = resolutions[i]
			}
			return days, nil
		}
	}
	if err := parallel.For(len(days), func(i int) error { return days[i].fold.loadHashes(days[i]) }); err != nil {
		return nil, err
	}
	selectDuplicateKeys(days)
	selectIndirectSessions(days)
	selectGatewayDays(days)
	resolutions = nil
	for _, d := range days {
		d.HasReferences = d.hashes.HasReferences
		d.hashes = dayHashes{}
		resolutions = append(resolutions, d.resolution)
	}
	if hasCache && isValid() {
		cache.Put(slot, key, packed.Encode(resolutions))
	}
	return days, nil
}

// selectDuplicateKeys selects the keys that occur more than once as exact rows. It
// takes the key space in slices, so that its map stays in the processor's cache.
func selectDuplicateKeys(days []*day) {
	const sliceBits = 8
	owners := map[uint64]*day{}
	for slice := range uint64(1 << sliceBits) {
		clear(owners)
		for _, d := range days {
			for ; len(d.hashes.Keys) > 0 && d.hashes.Keys[0]>>(64-sliceBits) == slice; d.hashes.Keys = d.hashes.Keys[1:] {
				key := d.hashes.Keys[0]
				if owner := owners[key]; owner != nil {
					owner.Exact.Keys = append(owner.Exact.Keys, key)
					d.Exact.Keys = append(d.Exact.Keys, key)
					linkDays(owner, d)
				}
				owners[key] = d
			}
		}
	}
	for _, d := range days {
		slices.Sort(d.Exact.Keys)
		d.Exact.Keys = slices.Compact(d.Exact.Keys)
	}
}

// selectIndirectSessions selects the sessions that have echo or total rows on any day as exact rows.
func selectIndirectSessions(days []*day) {
	owners := map[uint64]*day{}
	for _, d := range days {
		for _, session := range d.hashes.IndirectSessions {
			owners[session] = d
		}
	}
	for _, d := range days {
		for _, session := range d.hashes.Sessions {
			if owner := owners[session]; owner != nil {
				d.Exact.Sessions = append(d.Exact.Sessions, session)
				linkDays(owner, d)
			}
		}
	}
}

// selectGatewayDays selects every request of the days that a gateway row can refer to as exact rows.
func selectGatewayDays(days []*day) {
	daysByStart := map[usage.Instant][]*day{}
	for _, d := range days {
		daysByStart[d.start] = append(daysByStart[d.start], d)
	}
	for _, d := range days {
		for _, start := range d.hashes.GatewayDays {
			for _, other := range daysByStart[start] {
				other.Exact.SelectsAll = true
				linkDays(d, other)
			}
		}
	}
}

func linkDays(a, b *day) {
	if a != b {
		a.IsLinked = true
		b.IsLinked = true
	}
}
