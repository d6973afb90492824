package ingest

import (
	"slices"

	"majordomus/internal/logscan"
	"majordomus/ledger"
	"majordomus/usage"
)

// IngestFiles ingests this repository's usage in files, which the user passed by path.
// If task is not zero, it receives all usage there, and a task that git gives a request keeps it too.
func (in *Ingester) IngestFiles(files []logscan.File, task usage.Task) error {
	// An empty file is no evidence that nothing was spent: the agent may have failed to write it.
	if hasUsage(files) {
		in.workspace.observed = append(in.workspace.observed, ledger.Observed{Source: fileSource, Agents: listAgents(files)})
	}
	return in.ingestFiles(files, origin{isExplicit: true, task: task, keepsClaims: task.Name != ""})
}

func hasUsage(files []logscan.File) bool {
	return slices.ContainsFunc(files, func(file logscan.File) bool { return len(file.Records)+len(file.Unread) > 0 })
}
