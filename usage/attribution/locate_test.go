package attribution_test

import (
	"strings"
	"testing"

	"majordomus/usage/attribution"
)

func TestLocate_FindsInnermostWorktree(t *testing.T) {
	a := attribution.Attributor{
		Worktrees: []attribution.Worktree{
			{Dir: "/x/shop"}, {Dir: "/x/shop/trees/one"}, {Dir: `C:\Work\Shop`}, {Dir: "/x/caf\u00e9"},
			{Dir: "/mnt/d/Dev/Shop"}, {Dir: "/mnt/data/Shop"}, {Dir: "/x/removed", Removed: true}, {Dir: "/x/reused", Removed: true},
		},
		ProbeDir: func(dir string) attribution.DirState {
			if dir == "/x/shop/vendor/lib" || dir == "/x/reused" {
				return attribution.DirRepository
			}
			return attribution.DirExists
		},
		ResolveSymlinks: func(dir string) string { return strings.Replace(dir, "/link", "/x/shop", 1) },
	}
	for dir, expected := range map[string]string{
		"/x/shop":                "/x/shop",
		"/x/shop/src/":           "/x/shop",
		"/x/shop/vendor":         "/x/shop",
		"/link/src":              "/x/shop",
		"/x/shop/trees/one/src":  "/x/shop/trees/one",
		"/x/shop/trees/one2":     "/x/shop",
		"/x/cafe\u0301":          "/x/caf\u00e9",
		"/x/removed/src":         "/x/removed",
		"c:/work/shop/src":       `C:\Work\Shop`,
		`\\?\C:\Work\Shop`:       `C:\Work\Shop`,
		"/mnt/c/Work/Shop":       `C:\Work\Shop`,
		"/mnt/d/dev/shop/src":    "/mnt/d/Dev/Shop",
		"/mnt/data/shop":         "",
		"/x/shop2":               "",
		"/x/Shop":                "",
		"/x/shop/../other":       "",
		"/x/shop/vendor/lib/src": "",
		"/x/reused":              "",
		"/x":                     "",
		"shop":                   "",
		"":                       "",
	} {
		actual := ""
		if w, ok := a.FindWorktree(dir); ok {
			actual = w.Dir
		}
		if actual != expected {
			t.Errorf("Locate(%q) = %q, expected %q", dir, actual, expected)
		}
	}
}
