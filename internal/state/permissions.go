package state

import (
	"io/fs"
	"os"
	"path/filepath"
)

// The modes of the state's files and directories, before the umask. The state contains the paths of
// all logs on this machine, which name the user's other projects, so it is never world-readable.
const (
	FileMode fs.FileMode = 0o660
	DirMode  fs.FileMode = 0o770
)

// createPrivateDir creates the state directory dir, and removes the access of other users from it, also if it
// exists. The group keeps its access if it may write to the git directory, as with core.sharedRepository.
func createPrivateDir(dir string) error {
	if err := os.MkdirAll(dir, DirMode); err != nil {
		return err
	}
	forbidden := fs.FileMode(0o077)
	if gitDir, err := os.Stat(filepath.Dir(dir)); err == nil && gitDir.Mode()&0o020 != 0 {
		forbidden = 0o007
	}
	if info, err := os.Stat(dir); err == nil && info.Mode()&forbidden != 0 {
		_ = os.Chmod(dir, info.Mode()&^forbidden) // Only the owner can, and some file systems have no modes.
	}
	return nil
}
