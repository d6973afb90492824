package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestCreatePrivateDir_RestrictsAnExistingDirectory(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	for gitDirMode, expected := range map[fs.FileMode]fs.FileMode{0o755: 0o700, 0o775: 0o770} {
		gitDir := t.TempDir()
		dir := filepath.Join(gitDir, "majordomus")
		if err := errors.Join(os.Chmod(gitDir, gitDirMode), os.Mkdir(dir, 0o700), os.Chmod(dir, 0o775), createPrivateDir(dir)); err != nil {
			t.Fatal(err)
		}
		info, err := os.Stat(dir)
		if err != nil {
			t.Fatal(err)
		}
		if actual := info.Mode().Perm(); actual != expected {
			t.Errorf("mode is %o under a git directory with mode %o, expected %o", actual, gitDirMode, expected)
		}
	}
}
