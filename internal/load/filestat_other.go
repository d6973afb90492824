//go:build !unix

package load

// statFile always fails on systems without a ctime, so files are always read.
func statFile(string) (fileStat, bool) { return fileStat{}, false }

func visitFileStats(string, []string, func(int, fileStat)) {}
