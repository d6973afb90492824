package drift

import (
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"majordomus/schemas/schematest"
)

// schemaSetupScript creates an issue that is over budget, with usage of every class and an unpriced
// model. It also records a bill and a finished branch.
const schemaSetupScript = `mkdir -p .ai/repo
cat > .ai/repo/policy.yaml <<END
budgets:
  mode: refuse
  profiles:
    implementation: {max_cost_usd: 10, max_tokens: 10M, max_duration: 1d}
  change: {max_cost_usd: 100}
  session: {max_cost_usd: 40}
  global: {daily_usd: 200}
classes:
  eval.*: {autonomy: autonomous, limits: {per_action_usd: 5}}
END
majordomus plan new Cart --acceptance paid --validation 'make test' --scope cart
git add -A && git commit -m Plan && git push
git switch -c search
majordomus usage import --task search - <<END
{"time": "$MAJORDOMUS_NOW", "model": "claude-sonnet-4-5", "input": 0, "output": 10}
END
majordomus finish
git switch -c cart
majordomus plan start I0001
claude
majordomus usage import --task I0001 - <<END
{"time": "$MAJORDOMUS_NOW", "model": "house", "input": 5000000, "output": 0}
{"time": "$MAJORDOMUS_NOW", "model": "claude-sonnet-4-5", "input": 10, "output": 0, "class": "estimated", "billed_usd": "0.5"}
END
majordomus usage import
majordomus usage reconcile - <<END
usage_date_utc,cost_usd
2027-03-01,7.10
END
git add -A && git commit -m Cart`

func TestJSONOutput_MatchesSchemas(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.mustRunScript(schemaSetupScript)
	outputBySchema := map[string]string{}
	for _, test := range []struct{ schema, command string }{
		{"report", "report --rev origin/main"},
		{"result", "check"},
		{"result", "brief"},
		{"result", "finish --check"},
		{"result", "gate eval.run --cost 3"},
		{"result", "budget exempt I0001 --reason agreed >&2; majordomus gate deploy.production"},
		{"result", "finish"},
		{"result", "check --all"},
		{"result", "plan validate"},
		{"result", "ledger verify"},
		{"result", "ledger restore"},
		{"result", "budget backtest"},
		{"result", "doctor"},
		{"report", "report"},
		{"report", "report --outcomes"},
		{"report", "report --by milestone,model,day --since 7d --until today --task I0001"},
	} {
		document, _ := s.runScript("exec 2>/dev/null; majordomus " + test.command + " --json") // a refusal also prints a result
		if err := schematest.CheckJSON(test.schema, []byte(document)); err != nil {
			t.Errorf("%s: %#v\n%s", test.command, err, document)
		}
		outputBySchema[test.schema] += document
	}

	// The outputs must contain these optional fields and values, or their part of the schema is not tested.
	for name, fragments := range map[string][]string{
		"result": {`"over"`, `"exempt"`, `"unsure"`, `"request"`, `"contract"`, `"backtest"`, `"until"`, `"plan"`},
		"report": {`"account"`, `"usd"`, `"estimated_tokens"`, `"billed_usd": null`, `"since"`},
	} {
		for _, fragment := range fragments {
			if !strings.Contains(outputBySchema[name], fragment) {
				t.Errorf("no %s document contains %s", name, fragment)
			}
		}
		schema, err := jsonschema.CompileString(name, s.mustRunScript("majordomus schema "+name))
		if err != nil {
			t.Fatal(err)
		}
		if schema.Validate(map[string]any{}) == nil {
			t.Errorf("the %s schema accepts an empty document", name)
		}
	}
}
