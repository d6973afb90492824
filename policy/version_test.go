package policy

import "testing"

func TestAllowPacks_ChangesOnlyTheVersion(t *testing.T) {
	for input, expected := range map[string]string{
		"":                                      "version: 2\n",
		"# limits\nversion: 1 # format\na: 1":   "# limits\nversion: 2 # format\na: 1",
		"\ufeffversion: '1.0'\r\na: 1\r\n":      "\ufeffversion: '2'\r\na: 1\r\n",
		"a:\r\n  version: 1":                    "a:\r\n  version: 1\r\nversion: 2\r\n",
		"version: 2\n":                          "version: 2\n",
		"{version: 1, budgets: {mode: warn}}\n": "",
	} {
		actual, err := AllowPacks([]byte(input))
		if string(actual) != expected || (err != nil) != (expected == "") {
			t.Errorf("%q: actual %q and error %v, expected %q", input, actual, err, expected)
		}
	}
}
