package result

import (
	"majordomus/economics"
	"majordomus/internal/analytics/drivers"
	"majordomus/internal/finding"
	"majordomus/usage"
)

// Explanation is the result of "explain".
type Explanation struct {
	Task  string `json:"task"`
	Title string `json:"title,omitempty"`
	economics.Totals
	// ByKind adds up to the estimate, and AssumedByKind to the assumed dollars.
	ByKind        KindCosts[usage.Estimated] `json:"by_kind"`
	AssumedByKind KindCosts[usage.Assumed]   `json:"assumed_by_kind,omitzero"`
	// BySession, ByModel and Drivers are sorted by dollars, highest first.
	BySession []SessionCost     `json:"by_session"`
	ByModel   []ModelCost       `json:"by_model"`
	Drivers   []drivers.Driver  `json:"drivers"`
	Findings  []finding.Finding `json:"findings"`
	Basis     Basis             `json:"basis"`
}

// KindCosts is the dollars of each kind of token. They are null if no request has a rate of class C.
type KindCosts[C usage.Class] struct {
	Input        usage.Dollars[C] `json:"input" jsonschema:"oneof_type=string;null"`
	CacheRead    usage.Dollars[C] `json:"cache_read" jsonschema:"oneof_type=string;null"`
	CacheWrite   usage.Dollars[C] `json:"cache_write" jsonschema:"oneof_type=string;null"`
	CacheWrite1h usage.Dollars[C] `json:"cache_write_1h" jsonschema:"oneof_type=string;null"`
	Output       usage.Dollars[C] `json:"output" jsonschema:"oneof_type=string;null"`
	WebSearch    usage.Dollars[C] `json:"web_search,omitzero" jsonschema:"type=string"`
	// AgentEstimate is the agent's own estimate of requests without a listed rate, which cannot be split by kind.
	AgentEstimate usage.Dollars[C] `json:"agent_estimate,omitzero" jsonschema:"type=string"`
}

// ModelCost is a task's usage of one model.
type ModelCost struct {
	Model string `json:"model"`
	economics.Totals
}

// SessionCost is a task's usage in one session, including its sub-agents.
type SessionCost struct {
	Session string        `json:"session"`
	First   usage.Instant `json:"first"`
	economics.Totals
	// Context has the largest prompt size of each of at most [MaxContextPoints] consecutive runs of the main thread's requests.
	Context      []int64 `json:"context"`
	RebuildCount int     `json:"cache_rebuilds"`
}

// MaxContextPoints is the maximum length of [SessionCost.Context].
const MaxContextPoints = 24
