package main

import (
	"strings"
	"testing"

	"majordomus/schemas/schematest"
)

func TestSchemas_ValidateLedgerAndUsageLines(t *testing.T) {
	const (
		head   = `{"v":1,"time":"2027-01-02T10:00:00Z","task":"I1","task_kind":"issue",`
		batch  = head + `"event":"usage","usage":{"model":"m","columns":["ms","input"],"keys":["AAAAAAAAAAAAAAAA"],"rows":[[0,5]]}}`
		action = head + `"event":"execution.started","action":{"class":"a.b","request":"f","sequence":1,"cost_usd":"0.5","counters":{"n":"2"}}}`
		record = `{"id":"r1","time":"2027-01-02T10:00:00Z","model":"m","input":120}`
	)
	for _, test := range []struct{ schema, line, validPart, invalidPart string }{
		{"ledger", batch, `"v":1`, `"v":2`},
		{"ledger", batch, `"input"`, `"thoughts"`},
		{"ledger", action, `"0.5"`, `0.5`},
		{"ledger", action, `"2"`, `"two"`},
		{"usage", record, `"model":"m",`, ``},
	} {
		if err := schematest.CheckJSON(test.schema, []byte(test.line)); err != nil {
			t.Errorf("%s: %v", test.line, err)
		}
		if schematest.CheckJSON(test.schema, []byte(strings.Replace(test.line, test.validPart, test.invalidPart, 1))) == nil {
			t.Errorf("%s is still valid with %s instead of %s", test.line, test.invalidPart, test.validPart)
		}
	}
}
