//go:build linux

package main

import (
	"os"
	"path/filepath"
)

// peer is a comparable tool, installed from its official npm package.
type peer struct{ name, npmPackage, version, executable string }

var (
	ccusage  = peer{"ccusage", "@ccusage/ccusage-linux-x64", "20.0.24", "bin/ccusage"}
	tokscale = peer{"tokscale", "@tokscale/cli-linux-x64-gnu", "4.17.0", "bin/tokscale"}
	backlog  = peer{"Backlog.md", "backlog.md-linux-x64", "1.52.0", "backlog"}
)

func (p peer) String() string { return p.name + " " + p.version }

func (p peer) getDir() string { return filepath.Join(*rootDir, "peers", p.name+"-"+p.version) }

func (p peer) getExecutable() string {
	return filepath.Join(p.getDir(), "node_modules", p.npmPackage, p.executable)
}

func (p peer) install() {
	generateOnce(p.getDir(), func() {
		runHostTool(p.getDir(), "npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", ".", p.npmPackage+"@"+p.version)
		check(os.Chmod(p.getExecutable(), 0o755))
	})
}
