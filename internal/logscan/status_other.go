//go:build !unix

package logscan

import "os"

// readStatus is stat. There is no change time, so every scan reads every directory.
func readStatus(path string) (fileStatus, error) {
	info, err := os.Stat(path)
	if err != nil {
		return fileStatus{}, err
	}
	stamp := Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
	return fileStatus{stamp: stamp, isDir: info.IsDir(), isRegular: info.Mode().IsRegular()}, nil
}
