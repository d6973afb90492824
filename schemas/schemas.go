// Package schemas embeds the JSON Schemas of the program's input and output, and validates input.
//
// The *.schema.json files are generated. After changing a type or a declaration
// that is listed in generate/main.go, run "go generate ./schemas".
package schemas

import (
	"bytes"
	"embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v5"
)

//go:generate go run ./generate

//go:embed *.schema.json
var files embed.FS

// FileSuffix is the file name extension of a schema.
const FileSuffix = ".schema.json"

// ListNames returns the name of every schema, sorted.
func ListNames() []string {
	entries, _ := files.ReadDir(".") // the root of an embed.FS always exists
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), FileSuffix)
	}
	return names
}

// ReadSchema returns the JSON of the schema called name, and false if there is none.
func ReadSchema(name string) ([]byte, bool) {
	text, err := files.ReadFile(name + FileSuffix)
	return text, err == nil
}

// listRecordSchemaNames returns the schemas of the plan's files, which are the ones that commands validate against.
func listRecordSchemaNames() []string { return []string{"issue", "milestone", "project"} }

// getItemRule returns the subschema for the items of a list in a record, or nil.
func getItemRule(rule *jsonschema.Schema) *jsonschema.Schema {
	items, _ := rule.Items.(*jsonschema.Schema)
	return items
}

// compilers maps a name to a function that compiles its schema once.
var compilers sync.Map

// Compile returns the compiled schema called name. It is safe for concurrent use.
func Compile(name string) (*jsonschema.Schema, error) {
	compiler, ok := compilers.Load(name)
	if !ok {
		compiler, _ = compilers.LoadOrStore(name, sync.OnceValues(func() (*jsonschema.Schema, error) {
			text, ok := ReadSchema(name)
			if !ok {
				return nil, fmt.Errorf("unknown schema %q", name)
			}
			if slices.Contains(listRecordSchemaNames(), name) {
				// Their keywords mean the same in draft 7, whose meta-schema takes much less time to apply.
				text = bytes.Replace(text, []byte(jsonschema.Draft2020.URL()), []byte(jsonschema.Draft7.URL()), 1)
			}
			return jsonschema.CompileString("embed:///"+name, string(text))
		}))
	}
	return compiler.(func() (*jsonschema.Schema, error))()
}
