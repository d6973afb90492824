package logscan_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"majordomus/internal/logscan"
	"majordomus/usage"
	"majordomus/usage/agents/cursor"
)

// Each of these exports has one request with copilotTokens, at opencodeEpoch.
const (
	cursorCounts = `"input_tokens":100,"cache_read_tokens":60,"cache_write_tokens":30,"output_tokens":5`
	cursorHeader = "Date,Kind,Model,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens,Total Tokens,Cost\n"
	cursorTable  = cursorHeader + "2027-01-02T14:26:40.000Z,On-Demand,auto,30,10,60,5,105,0.25\n"
	cursorEvent  = `{"timestamp":"1798900000000","userEmail":"ann@example.com","conversationId":"c","model":"default","kind":"Usage-based",` +
		`"chargedCents":25,"tokenUsage":{"inputTokens":10,"cacheReadTokens":60,"cacheWriteTokens":30,"outputTokens":5,"totalCents":20}}`
	cursorPage = `{"totalUsageEventsCount":1,"usageEvents":[` + cursorEvent + `]}`
)

// formatCursorTurn returns a line of the log that Cursor's hook writes, in the session c.
func formatCursorTurn(id string, second int, model, counts string) string {
	return fmt.Sprintf(`{"generation_id":%q,"conversation_id":"c","received_at":%q,"cwd":"/work/shop","model":%q,"usage":{%s}}`+"\n",
		id, formatTestTime(second), model, counts)
}

func formatBilled(requests []usage.Request) (amounts string) {
	for _, request := range requests {
		if request.Cost != nil && request.Cost.Billed.Valid {
			amounts += request.Cost.Billed.Decimal.String()
		}
	}
	return amounts
}

func TestCursor_EachFormOfAnExportHasTheSameRequest(t *testing.T) {
	saveOnWindows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	var records []usage.Record
	for _, text := range []string{
		cursorTable, saveOnWindows(cursorTable + "2027-01-02T14:27:00Z,\"Errored, No Charge\",auto,,,,,,-\n"),
		"Usage\n\n" + strings.ReplaceAll(cursorHeader, ",", ";") + "02.01.2027 14:26;On-Demand;auto;30;10;60;5;105;0,25\n13.01.2027 09:00;Errored;auto;;;;;;\n",
		cursorPage, saveOnWindows(cursorPage + "\n" + cursorPage), "[" + cursorEvent + "]",
		replaceText(cursorPage, ":10,", `:"10",`, ":60,", ":60.0,", ":25,", `:"25",`),
	} {
		found := requireRecords(t, scanText(t, text))
		if actual := formatBilled(expectUsage(t, found, 1, copilotTokens)); actual != "0.25" || found[0].TeamRow == nil {
			t.Errorf("%q: actual %+v billed %q, expected a team's row billed 0.25", text, found[0], actual)
		}
		records = append(records, found...)
	}
	expectUsage(t, records, 1, copilotTokens)
}

func TestCursor_InvalidRowRejectsTheFileWithItsLine(t *testing.T) {
	for _, text := range []string{
		strings.Replace(cursorTable, ",105,", ",106,", 1),
		strings.Replace(cursorTable, ",5,105,", ",,,", 1),
		strings.Replace(cursorTable, ",105,0.25", "", 1),
		cursorEvent + "\n" + strings.Replace(cursorEvent, `"totalCents"`, `"audioTokens"`, 1),
		cursorEvent + "\n" + strings.Replace(cursorEvent, `1798900000000`, "soon", 1),
	} {
		_, err := logscan.ScanPaths([]string{writeFile(t, filepath.Join(t.TempDir(), "export"), text)}, nil, nil)
		if err == nil || !strings.Contains(err.Error(), "export:2") {
			t.Errorf("%q: actual error %v, expected one at line 2", text, err)
		}
	}
}

func TestCursor_OnlyOnDemandEventsAreBilledAndUsersAreDistinct(t *testing.T) {
	const row = "2027-01-02T14:26:40Z,%s,auto,30,10,60,5,105,%s,%s@example.com\n"
	table := strings.Replace(cursorHeader, "\n", ",User\n", 1) +
		fmt.Sprintf(row, "Included", "Included", "ann") + fmt.Sprintf(row, "Included", "0.5", "bob") + fmt.Sprintf(row, "On-Demand", "$0.25", "eve")
	if actual := formatBilled(expectUsage(t, requireRecords(t, scanText(t, table)), 3, multiplyTokens(copilotTokens, 3))); actual != "0.25" {
		t.Errorf("actual billed amounts %q, expected 0.25", actual)
	}
}

func TestCursor_ExportedRowsReduceTheirTurn(t *testing.T) {
	const doubledCounts = `"input_tokens":200,"cache_read_tokens":120,"cache_write_tokens":60,"output_tokens":10`
	subagentEvent := strings.NewReplacer(`"outputTokens":5`, `"outputTokens":6`, "Usage-based", "Included").Replace(cursorEvent)
	for name, c := range map[string]struct {
		turns, export            string
		requestCount, totalCount int
	}{
		"a long turn":            {formatCursorTurn("g", 3*3600, "m", cursorCounts), cursorTable, 1, 105},
		"two equal turns":        {formatCursorTurn("g", 60, "m", cursorCounts) + formatCursorTurn("h", 90, "m", cursorCounts), cursorTable, 2, 210},
		"a part of a turn":       {formatCursorTurn("g", 60, "m", doubledCounts), cursorPage, 2, 210},
		"two parts of a turn":    {formatCursorTurn("g", 60, "m", doubledCounts), cursorEvent + subagentEvent, 2, 211},
		"a sub-agent's row":      {formatCursorTurn("g", 60, "m", cursorCounts), cursorEvent + subagentEvent, 2, 211},
		"a turn without counts":  {formatCursorTurn("g", 60, "m", ""), cursorPage, 1, 105},
		"a turn before the row":  {formatCursorTurn("g", -60, "m", doubledCounts), cursorPage, 2, 315},
		"another conversation's": {formatCursorTurn("g", 60, "m", cursorCounts), strings.Replace(cursorPage, `"c"`, `"d"`, 1), 2, 210},
	} {
		records := append(requireRecords(t, scanText(t, c.turns)), requireRecords(t, scanText(t, c.export))...)
		for range 2 {
			slices.Reverse(records)
			sum, requests := deduplicate(records)
			if len(requests) != c.requestCount || sum.Total() != int64(c.totalCount) || formatBilled(requests) != "0.25" {
				t.Errorf("%s: actual %d requests of %d tokens billed %q, expected %d of %d billed 0.25",
					name, len(requests), sum.Total(), formatBilled(requests), c.requestCount, c.totalCount)
			}
		}
	}
}

func TestCursor_ModelsGetTheirProvidersNames(t *testing.T) {
	for name, expected := range map[string]string{
		"claude-4.6-sonnet-medium-thinking": "claude-sonnet-4-6", "claude-3.5-sonnet": "claude-3-5-sonnet",
		"claude-opus-4-7-thinking-max": "claude-opus-4-7", "claude-4.6-opus-high-thinking-fast": "claude-opus-4-6 fast",
		"gpt-5.1-codex-max-high": "gpt-5.1-codex-max", "gpt-5-high-fast": "gpt-5 priority", "gpt-5-mini": "gpt-5-mini",
		"composer-2.5-fast": "composer-2.5-fast", "default": "cursor-auto", "Auto": "cursor-auto",
	} {
		labels := requireRecords(t, scanText(t, formatCursorTurn("g", 0, name, cursorCounts)))[0].Labels
		if actual := strings.TrimSpace(labels.Model + " " + labels.Speed + labels.Tier); actual != expected {
			t.Errorf("%s: actual %q, expected %q", name, actual, expected)
		}
	}
}

func FuzzCursorTurns(f *testing.F) {
	fuzzSource(f, cursor.Descriptor.Logs, "log", formatCursorTurn("g", 0, "claude-4.6-sonnet-thinking", cursorCounts))
}

func FuzzCursorDashboard(f *testing.F) {
	fuzzSource(f, cursor.Descriptor.Imports[0], "log", cursorTable)
}

func FuzzCursorAdminAPI(f *testing.F) { fuzzSource(f, cursor.Descriptor.Imports[1], "log", cursorPage) }
