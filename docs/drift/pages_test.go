// Package drift tests that the documentation matches the program: finding codes, command
// lines, example files, links, command output and published schemas.
package drift

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// repoRoot is the repository's root directory, relative to this package.
const repoRoot = "../.."

// page is a Markdown file of the documentation.
type page struct {
	// path is relative to repoRoot, with forward slashes.
	path  string
	lines []string
	// prose is lines with every line of a code block replaced by an empty string.
	prose  []string
	blocks []codeBlock
}

// codeBlock is a fenced code block.
type codeBlock struct {
	language string
	// fenceLine is the 1-based line number of the opening fence, which equals the index of lines[0] in page.lines.
	fenceLine int
	lines     []string
}

func (b codeBlock) joinLines() string { return strings.Join(b.lines, "\n") + "\n" }

// loadPages returns the pages at the root and under docs.
func loadPages(t *testing.T) (pages []page) {
	t.Helper()
	for _, dir := range []string{"", "docs/"} {
		files, err := filepath.Glob(filepath.Join(repoRoot, dir, "*.md"))
		if err != nil || len(files) == 0 {
			t.Fatalf("no pages in %q: %v", dir, err)
		}
		for _, file := range files {
			pages = append(pages, loadPage(t, dir+filepath.Base(file)))
		}
	}
	return pages
}

func loadPage(t *testing.T, path string) page {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(repoRoot, path))
	if err != nil {
		t.Fatal(err)
	}
	p := page{path: path, lines: strings.Split(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n")}
	p.prose = make([]string, len(p.lines))
	var openBlock *codeBlock
	for i, line := range p.lines {
		language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case isFence && openBlock == nil:
			openBlock = &codeBlock{language: language, fenceLine: i + 1}
		case isFence:
			p.blocks = append(p.blocks, *openBlock)
			openBlock = nil
		case openBlock != nil:
			openBlock.lines = append(openBlock.lines, line)
		default:
			p.prose[i] = line
		}
	}
	if openBlock != nil {
		t.Fatalf("%s:%d: unclosed code block", path, openBlock.fenceLine)
	}
	return p
}

var codeSpanPattern = regexp.MustCompile("`([^`]+)`")

// listCodeSpans returns the contents of the inline code spans in line.
func listCodeSpans(line string) (code []string) {
	for _, match := range codeSpanPattern.FindAllStringSubmatch(line, -1) {
		code = append(code, match[1])
	}
	return code
}
