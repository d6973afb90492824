package opencode

import (
	"cmp"
	"database/sql"
	"errors"
	"time"

	"github.com/goccy/go-json"

	"majordomus/usage"
	"majordomus/usage/agents/internal/database"
	"majordomus/usage/agents/internal/extract"
)

const (
	// rescanWindow is read again by each scan, because concurrent processes do not commit rows in time order.
	rescanWindow = time.Minute
)

// checkpoint is the parser state that is saved between scans. OlderCount is the number of rows last
// updated before Since. If it changes, the database may have been replaced and is read in full.
type checkpoint struct {
	Since      usage.Instant `json:"Since"`
	OlderCount int64         `json:"Older"`
}

// DatabaseOptions describe the agent that wrote a database with opencode's schema.
type DatabaseOptions struct {
	Agent string
	// UsesStepCosts is true if a message's cost includes its sub-agents', so that only its steps have its own.
	UsesStepCosts bool
}

type databaseParser struct {
	extract.Collector
	schema
	tx       *sql.Tx
	sessions map[string]session
}

// ParseDatabase parses the rows of the database at log.Path that changed since log.From.
func ParseDatabase(log usage.Log, options DatabaseOptions) (usage.ParseResult, error) {
	p := databaseParser{Log: log, Agent: options.Agent, sessions: map[string]session{}}
	err := database.Read(&p.Collector, func(tx *sql.Tx) error {
		p.tx = tx
		return p.readNewMessages(options)
	})
	if err != nil {
		return usage.ParseResult{}, err
	}
	return p.ParseResult, nil
}

func (p *databaseParser) readNewMessages(options DatabaseOptions) (err error) {
	minStepCount := 2 // A single step repeats its message.
	if options.UsesStepCosts {
		minStepCount = 1
	}
	p.schema, err = readSchema(p.tx, minStepCount)
	if err != nil || p.messageQuery == "" {
		return err
	}
	var saved checkpoint
	if err := json.Unmarshal(p.Log.From.State, &saved); err == nil {
		current, err := p.queryCheckpoint(saved.Since)
		if err != nil || current != saved {
			saved = checkpoint{}
		}
	}
	newest, err := p.readMessagesSince(saved.Since)
	if err != nil || len(p.Unread) > 0 {
		return err // Without a checkpoint, the next scan reports the same unread rows.
	}
	next, err := p.queryCheckpoint(max(newest.Add(-rescanWindow), saved.Since))
	if err == nil {
		p.Next.State, err = json.Marshal(next)
	}
	return err
}

func (p *databaseParser) queryCheckpoint(since usage.Instant) (checkpoint, error) {
	result := checkpoint{Since: since}
	err := p.tx.QueryRow(`SELECT count(*) FROM (`+p.messageQuery+`) WHERE time_updated < ?`, int64(since)).Scan(&result.OlderCount)
	return result, err
}

func (p *databaseParser) readMessagesSince(since usage.Instant) (newest usage.Instant, err error) {
	rows, err := p.tx.Query(`SELECT * FROM (`+p.messageQuery+`) WHERE time_updated >= ?`, int64(since))
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for rows.Next() {
		var rowID int
		var sessionID, role string
		var updated usage.Instant
		var text, steps sql.RawBytes
		if err := rows.Scan(&rowID, &sessionID, &updated, &role, &text, &steps); err != nil {
			return 0, err
		}
		owner, err := p.querySession(sessionID)
		if err != nil {
			return 0, err
		}
		newest = max(newest, updated)
		err = addMessage(&p.Collector, owner, storedMessage{role: role, text: text, parts: steps})
		p.ReportError(err, usage.Unread{Line: rowID, Time: updated, Session: owner.rootID, Dir: owner.dir})
	}
	return newest, rows.Err()
}

func (p *databaseParser) querySession(id string) (session, error) {
	if cached, ok := p.sessions[id]; ok {
		return cached, nil
	}
	result := session{id: id, rootID: id}
	p.sessions[id] = result // Cached before recursing, so that a cycle of parents terminates.
	var parentID string
	row := p.tx.QueryRow(p.sessionQuery, id)
	err := row.Scan(&parentID, &result.dir, &result.created)
	if errors.Is(err, sql.ErrNoRows) {
		return result, nil
	}
	if err == nil && parentID != "" {
		var parent session
		parent, err = p.querySession(parentID)
		result.rootID = cmp.Or(parent.rootID, parentID)
	}
	p.sessions[id] = result
	return result, err
}
