package opencode

import (
	"database/sql"
	"fmt"
	"strings"
)

// schema contains the queries for the tables that a database has. Version 1 stores session, message and
// part. Version 2 stores session_v2 and session_message, and an upgraded database keeps the old tables unchanged.
type schema struct {
	// messageQuery selects line, session_id, time_updated, role, data and steps of every message.
	messageQuery string
	// sessionQuery selects the parent ID, directory and creation time of the session ?1.
	sessionQuery string
}

// stepsColumn is a JSON array of a message's step-finish parts, or NULL if there are fewer than %d.
// The length test precedes the search, so that SQLite does not load tool output.
const stepsColumn = `(SELECT '[' || group_concat(p.data) || ']' FROM part p
	WHERE p.message_id = message.id AND octet_length(p.data) < 1024 AND instr(p.data, '"step-finish"') HAVING count(*) >= %d)`

// readSchema returns the zero schema for a database without tables. minStepCount is as in stepsColumn.
func readSchema(tx *sql.Tx, minStepCount int) (schema, error) {
	var tableCount int
	var hasMessage, hasSession, hasSessionMessage, hasSessionV2, hasPart bool
	err := tx.QueryRow(`SELECT count(*), count(*) FILTER (WHERE name = 'message'), count(*) FILTER (WHERE name = 'session'),
		count(*) FILTER (WHERE name = 'session_message'), count(*) FILTER (WHERE name = 'session_v2'),
		(SELECT count(*) FROM pragma_table_info('part') WHERE name = 'message_id') FROM sqlite_master WHERE type IN ('table', 'view')`,
	).Scan(&tableCount, &hasMessage, &hasSession, &hasSessionMessage, &hasSessionV2, &hasPart)
	if err != nil || tableCount == 0 {
		return schema{}, err
	}
	var messageQueries, sessionQueries []string
	if hasMessage || !hasSessionMessage {
		steps := "NULL"
		if hasPart {
			steps = fmt.Sprintf(stepsColumn, minStepCount)
		}
		messageQueries = append(messageQueries, `SELECT rowid AS line, session_id, time_updated, '' AS role, data, `+steps+` AS steps FROM message`)
	}
	if hasSessionMessage {
		query := `SELECT rowid AS line, session_id, time_updated, type AS role, data, NULL AS steps FROM session_message s
			WHERE type IN ('assistant', 'compaction')`
		switch {
		case hasMessage && hasSessionV2: // Earlier rows were migrated from message.
			query += ` AND s.time_created > coalesce(
				(SELECT m.time_updated FROM message m WHERE m.session_id = s.session_id ORDER BY m.time_created DESC LIMIT 1), 0)`
		case hasMessage: // Version 1 writes some sessions to both tables.
			query += ` AND NOT EXISTS (SELECT 1 FROM message m WHERE m.session_id = s.session_id)`
		}
		messageQueries = append(messageQueries, query)
	}
	const sessionQuery = `SELECT coalesce(parent_id, ''), directory, time_created FROM %s WHERE id = ?1`
	if hasSessionV2 {
		sessionQueries = append(sessionQueries, fmt.Sprintf(sessionQuery, "session_v2"))
	}
	if hasSession || !hasSessionV2 {
		sessionQueries = append(sessionQueries, fmt.Sprintf(sessionQuery, "session"))
	}
	return schema{strings.Join(messageQueries, " UNION ALL "), strings.Join(sessionQueries, " UNION ALL ")}, nil
}
