package analytics

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"strings"

	"majordomus/internal/analytics/drivers"
	"majordomus/internal/evaluate"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/usage"
)

// Drivers need rows, which the index lacks. These bounds keep the time and the memory independent of the ledger's size.
const (
	maxAnalyzedRequests = 200_000
	maxBatchRequests    = 25_000
)

const driversSlot = "drivers"

// cachedDrivers are the drivers of a task, which are valid while its usage has Version.
type cachedDrivers struct {
	Version string           `json:"version"`
	Drivers []drivers.Driver `json:"drivers"`
}

func formatUsageVersion(task *result.Task) string {
	return fmt.Sprint(task.RequestCount, task.Tokens, task.EstimatedTokens, int64(task.LastSpentAt), task.Uses)
}

// AddDrivers sets the drivers of those evaluated tasks that are called names, in that order, until they
// have maxAnalyzedRequests requests. It skips the earlier uses of a branch, which are called NAME~N, and
// reads the rows only of tasks whose usage has changed since they were cached.
func AddDrivers(inputs evaluate.Inputs, evaluated []result.Task, names []string, getMergeTimes func() (tasks.MergeTimes, error)) error {
	tasksByName := make(map[string]*result.Task, len(evaluated))
	for i := range evaluated {
		tasksByName[evaluated[i].ID] = &evaluated[i]
	}
	cached := readCachedDrivers(inputs)
	var missing []*result.Task
	remainingCount := maxAnalyzedRequests
	for _, name := range names {
		task := tasksByName[name]
		if task == nil || strings.Contains(name, "~") || task.RequestCount > remainingCount {
			continue
		}
		remainingCount -= task.RequestCount
		if entry := cached[name]; entry.Version == formatUsageVersion(task) {
			task.Drivers = entry.Drivers
		} else {
			missing = append(missing, task)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	e := evaluate.NewEvaluator(inputs)
	for len(missing) > 0 {
		var batch []usage.Task
		for requestCount := 0; len(batch) < len(missing) && requestCount < maxBatchRequests; {
			task := missing[len(batch)]
			requestCount += task.RequestCount
			batch = append(batch, usage.Task{Name: task.ID, Kind: task.Kind})
		}
		for i, work := range e.ReadLatestWork(batch, getMergeTimes) {
			task := missing[i]
			task.Drivers = drivers.Find(inputs.Prices, work.ListRequests())
			cached[task.ID] = cachedDrivers{Version: formatUsageVersion(task), Drivers: task.Drivers}
		}
		missing = missing[len(batch):]
	}
	if e.Err() != nil || inputs.Cache == nil {
		return e.Err()
	}
	maps.DeleteFunc(cached, func(name string, _ cachedDrivers) bool { return tasksByName[name] == nil })
	if data, err := json.Marshal(cached); err == nil { // A name that is not valid UTF-8 only prevents caching.
		inputs.Cache.Put(driversSlot, inputs.Prices.Fingerprint(), data)
	}
	return nil
}

func readCachedDrivers(inputs evaluate.Inputs) map[string]cachedDrivers {
	cached := map[string]cachedDrivers{}
	if inputs.Cache == nil {
		return cached
	}
	if data, found := inputs.Cache.Get(driversSlot, inputs.Prices.Fingerprint()); found && json.Unmarshal(data, &cached) != nil {
		clear(cached)
	}
	return cached
}
