package load

import (
	"majordomus/ledger"
	"majordomus/usage"
)

// ListDayVersions implements ledger.VersionedSource. A directory's version is its tree's ID, so it is unknown on disk.
func (r *Revision) ListDayVersions() (ledger.DayVersions, error) {
	days, err := r.ListDayDirs(ledger.Filter{})
	if err != nil {
		return nil, err
	}
	versions := ledger.DayVersions{}
	for _, day := range days {
		if r.tree == nil {
			versions.Add(day, "")
			continue
		}
		id, err := r.tree.FindID(ledger.FormatDayDir(day))
		if err != nil {
			return nil, err
		}
		versions.Add(day, string(id))
	}
	packs, err := r.listPacks()
	if err != nil {
		return nil, err
	}
	return versions, addPackVersions(versions, packs)
}

func addPackVersions(versions ledger.DayVersions, packs []*packFile) error {
	for _, file := range packs {
		pack, err := file.open()
		switch {
		case err == nil:
			for _, day := range pack.ListDays() {
				versions.Add(day, file.getVersion())
			}
		case ledger.IgnoreCorruption(err) != nil:
			return err
		default:
			for day := file.name.Month; day <= file.name.GetLastDay(); day += usage.DayLength {
				versions.Add(day, "")
			}
		}
	}
	return nil
}
