package drift

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	linkPattern        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingPattern     = regexp.MustCompile(`^#+ (.*)`)
	punctuationPattern = regexp.MustCompile(`[^\pL\pN _-]`)
)

// listAnchors returns the anchors that GitHub derives from the page's headings.
func (p page) listAnchors() (anchors []string) {
	for _, line := range p.prose {
		if match := headingPattern.FindStringSubmatch(line); match != nil {
			anchors = append(anchors, strings.ReplaceAll(punctuationPattern.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
		}
	}
	return anchors
}

func TestLinks_Resolve(t *testing.T) {
	pages := loadPages(t)
	linked := map[string]bool{}
	for _, p := range pages {
		for i, line := range p.prose {
			for _, match := range linkPattern.FindAllStringSubmatch(codeSpanPattern.ReplaceAllString(line, ""), -1) {
				if strings.Contains(match[1], "://") {
					continue
				}
				file, anchor, _ := strings.Cut(match[1], "#")
				target := p.path
				if file != "" {
					target = path.Join(path.Dir(p.path), file)
					linked[target] = true
				}
				if _, err := os.Stat(filepath.Join(repoRoot, target)); err != nil {
					t.Errorf("%s:%d: link target %s does not exist", p.path, i+1, target)
				} else if anchor != "" && !slices.Contains(loadPage(t, target).listAnchors(), anchor) {
					t.Errorf("%s:%d: %s has no heading for #%s", p.path, i+1, target, anchor)
				}
			}
		}
	}
	for _, p := range pages {
		if strings.HasPrefix(p.path, "docs/") && !linked[p.path] {
			t.Errorf("no page links to %s", p.path)
		}
	}
}
