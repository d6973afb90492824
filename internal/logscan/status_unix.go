//go:build unix

package logscan

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// readStatus is stat. Unlike os.Stat, it returns the change time on every Unix system, and allocates no FileInfo.
func readStatus(path string) (fileStatus, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	for errors.Is(err, unix.EINTR) {
		err = unix.Stat(path, &stat)
	}
	if err != nil {
		return fileStatus{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return fileStatus{
		stamp: Stamp{Size: stat.Size, Modified: stat.Mtim.Nano()}, changeTime: stat.Ctim.Nano(),
		isDir: stat.Mode&unix.S_IFMT == unix.S_IFDIR, isRegular: stat.Mode&unix.S_IFMT == unix.S_IFREG,
	}, nil
}
