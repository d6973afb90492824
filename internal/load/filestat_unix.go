//go:build unix

package load

import "golang.org/x/sys/unix"

func statFile(path string) (fileStat, bool) { return statFileAt(unix.AT_FDCWD, path) }

func statFileAt(dirFD int, path string) (fileStat, bool) {
	var stat unix.Stat_t
	err := unix.Fstatat(dirFD, path, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return fileStat{int(stat.Size), int(stat.Ino), int(stat.Ctim.Sec), int(stat.Ctim.Nsec)}, err == nil
}

// visitFileStats calls visit with the index and stat of each of names in dir, and skips those that
// fail. It resolves the path of dir once, which takes as long as the rest of a stat.
func visitFileStats(dir string, names []string, visit func(index int, stat fileStat)) {
	dirFD, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(dirFD)
	for index, name := range names {
		if stat, ok := statFileAt(dirFD, name); ok {
			visit(index, stat)
		}
	}
}
