package copilotcli

import (
	"database/sql"
	"errors"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"time"

	"github.com/goccy/go-json"

	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/internal/database"
	"majordomus/usage/agents/internal/extract"
)

// checkpoint is the parser state that is saved between scans: the last row that was read.
// If that row has changed, the database was replaced and is read in full.
type checkpoint struct {
	RowID     int    `json:"row"`
	CreatedAt string `json:"created_at"`
}

// usageRow is a row of the table assistant_usage_events.
type usageRow struct {
	checkpoint
	counts              extract.PromptCounts
	session, dir, model string
	nanoAIU             float64
}

type databaseParser struct {
	extract.Collector
	// firstEventTimes maps a session to the result of findFirstEventTime.
	firstEventTimes map[string]usage.Instant
}

// parseDatabase returns the requests that precede their session's first usage record. Older versions log them only here.
func parseDatabase(log usage.Log) (usage.ParseResult, error) {
	p := databaseParser{Log: log, Agent: agentName, firstEventTimes: map[string]usage.Instant{}}
	err := database.Read(&p.Collector, p.readNewRows)
	return p.ParseResult, err
}

func (p *databaseParser) readNewRows(tx *sql.Tx) error {
	var hasTable bool
	err := tx.QueryRow(`SELECT count(*) > 0 FROM sqlite_master WHERE name = 'assistant_usage_events'`).Scan(&hasTable)
	if err != nil || !hasTable {
		return err
	}
	var last checkpoint
	_ = json.Unmarshal(p.Log.From.State, &last) // Without a valid state, all rows are read.
	rows, err := tx.Query(`SELECT u.id, coalesce(u.created_at, ''), u.session_id, coalesce(s.cwd, ''), u.model, u.input_tokens,
			coalesce(u.cache_read_tokens, 0), coalesce(u.cache_write_tokens, 0), u.output_tokens, coalesce(u.total_nano_aiu, 0)
		FROM assistant_usage_events u LEFT JOIN sessions s ON s.id = u.session_id
		WHERE u.id > coalesce((SELECT id FROM assistant_usage_events WHERE id = ? AND created_at = ?), 0) ORDER BY u.id`, last.RowID, last.CreatedAt)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var row usageRow
		err := rows.Scan(&row.RowID, &row.CreatedAt, &row.session, &row.dir, &row.model, &row.counts.InputTokens,
			&row.counts.CacheReadTokens, &row.counts.CacheWriteTokens, &row.counts.OutputTokens, &row.nanoAIU)
		if err != nil {
			return err
		}
		created, _ := parse.Time(row.CreatedAt) // AddRecord rejects the zero time.
		location := usage.Unread{Line: row.RowID, Time: usage.NewInstant(created), Session: row.session, Dir: row.dir}
		p.ReportError(p.addRow(row, location.Time), location)
		last = row.checkpoint
	}
	if err := rows.Err(); err != nil || len(p.Unread) > 0 {
		return err // Without a checkpoint, the next scan reports the same unread rows.
	}
	p.Next.State, err = json.Marshal(last)
	return err
}

// addRow adds row as an echo, because it has no response ID and its event may not have been written yet.
func (p *databaseParser) addRow(row usageRow, created usage.Instant) (err error) {
	firstEventTime, isCached := p.firstEventTimes[row.session]
	if !isCached {
		if firstEventTime, err = findFirstEventTime(p.Log, row.session); err != nil {
			return extract.Error("a request whose session's events cannot be read")
		}
		p.firstEventTimes[row.session] = firstEventTime
	}
	if created.Add(time.Second) >= firstEventTime { // A row can be slightly older than its event.
		return nil
	}
	labels := usage.Labels{Agent: agentName, Session: row.session, Model: row.model, Form: usage.FormEcho}
	labels.Uncounted = row.counts.InputTokens == nil && row.counts.OutputTokens == nil
	request := usage.Request{Time: created, Cost: extract.NewAgentEstimate(row.nanoAIU * usdPerNanoAIU)}
	if !labels.Uncounted {
		if request.Tokens, err = row.counts.ToTokens(); err != nil {
			return err
		}
	}
	request.Key = usage.NewKey(agentName, "echo", row.session, created.String(), extract.FormatTokens(request.Tokens))
	return p.AddRecord(usage.Record{Request: request, Dir: row.dir}, labels)
}

// findFirstEventTime returns the time of the session's first usage record, or the maximum Instant if it has none.
func findFirstEventTime(log usage.Log, sessionID string) (usage.Instant, error) {
	first := usage.Instant(math.MaxInt64)
	if !filepath.IsLocal(sessionID) {
		return first, nil
	}
	file, err := log.Open(getEventsPath(filepath.Dir(log.Path), sessionID))
	if errors.Is(err, fs.ErrNotExist) {
		return first, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	content := &io.LimitedReader{R: file, N: math.MaxInt64}
	_, err = usage.Log{Content: content}.ScanLines(extract.NewLineFilter(`"`+usageEvent+`"`), func(line usage.Line) {
		var e event
		if extract.Decode(line.Text, &e) == nil && e.Type == usageEvent {
			first = min(first, extract.ParseTime(e.Timestamp))
			content.N = 0 // Ends the scan after the buffered lines.
		}
	})
	return first, err
}
