// Command generate writes the schemas to the current directory. It is a separate
// program so that majordomus does not link the reflection library.
package main

import (
	"log"
	"os"

	"github.com/invopop/jsonschema"

	"majordomus/internal/evaluate"
	"majordomus/internal/result"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/schemas"
	"majordomus/usage/agents/generic"
)

// definitions lists every published schema.
var definitions = []definition{
	{"exemption", yamlFormat, policy.DeclareExemptionFile()},
	{"explain", jsonFormat, result.Explanation{}},
	{"issue", yamlFormat, issues.Issue{}},
	{"ledger", jsonFormat, ledger.Event{}},
	{"milestone", yamlFormat, issues.Milestone{}},
	{"policy", yamlFormat, policy.DeclarePolicyFile()},
	{"project", yamlFormat, issues.Project{}},
	{"report", jsonFormat, report{}},
	{"result", jsonFormat, resultDocument{}},
	{"usage", jsonFormat, generic.Record{}},
}

type resultDocument struct{ result.Evaluation }

// JSONSchemaExtend allows additional properties, because finish, gate, run and
// other commands add their own fields to those of every evaluation. It also lists the scopes.
func (resultDocument) JSONSchemaExtend(schema *jsonschema.Schema) {
	schema.AdditionalProperties = nil
	scope := schema.Properties.Value("verdicts").Items.Properties.Value("scope")
	for _, name := range evaluate.ListScopes() {
		scope.Enum = append(scope.Enum, name)
	}
}

type report struct{ result.Report }

// JSONSchemaExtend gives the estimate of each billing mode the schema of the total
// estimate. Struct tags cannot describe the values of a map.
func (report) JSONSchemaExtend(schema *jsonschema.Schema) {
	getProperty := schema.Properties.Value
	endings := getProperty("outcomes").Properties.Value("endings")
	for _, row := range []*jsonschema.Schema{getProperty("rows").Items, getProperty("total"), endings.Items} {
		row.Properties.Value("estimated_usd_by_billing").AdditionalProperties = row.Properties.Value("estimated_usd")
	}
}

func main() {
	for _, definition := range definitions {
		text, err := definition.generate()
		if err == nil {
			err = os.WriteFile(definition.name+schemas.FileSuffix, text, 0o644)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}
