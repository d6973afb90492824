package drift

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

func TestFindingCodes_HaveOneRowEach(t *testing.T) {
	declared := findDeclaredCodes(t)
	documented := map[string]bool{}
	p := loadPage(t, "docs/findings.md")
	for i, line := range p.prose {
		if !strings.HasPrefix(line, "| `") {
			continue
		}
		for _, code := range listCodeSpans(strings.Split(line, "|")[1]) {
			if documented[code] {
				t.Errorf("%s:%d: duplicate row for %s", p.path, i+1, code)
			} else if declared[code] == "" {
				t.Errorf("%s:%d: finding code %s is not declared in the source", p.path, i+1, code)
			}
			documented[code] = true
		}
	}
	for code, file := range declared {
		if !documented[code] {
			t.Errorf("%s declares %s, which has no row in %s", file, code, p.path)
		}
	}
}

// findDeclaredCodes maps each finding.Code literal in non-test Go source to the path of its file.
func findDeclaredCodes(t *testing.T) map[string]string {
	codes := map[string]string{}
	err := filepath.WalkDir(repoRoot, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			for _, value := range listCodeExpressions(node) {
				if literal, ok := value.(*ast.BasicLit); ok && literal.Kind == token.STRING {
					codes[strings.Trim(literal.Value, `"`)] = path
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return codes
}

// listCodeExpressions returns the expressions that node declares as, converts to or assigns to a finding code.
func listCodeExpressions(node ast.Node) []ast.Expr {
	switch n := node.(type) {
	case *ast.ValueSpec:
		if n.Type != nil && types.ExprString(n.Type) == "finding.Code" {
			return n.Values
		}
	case *ast.CallExpr:
		if types.ExprString(n.Fun) == "finding.Code" {
			return n.Args
		}
	case *ast.KeyValueExpr:
		if types.ExprString(n.Key) == "Code" {
			return []ast.Expr{n.Value}
		}
	}
	return nil
}
