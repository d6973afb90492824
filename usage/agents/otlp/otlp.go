// Package otlp parses usage from OpenTelemetry: the events of the agents in package
// agents, and log records and spans that follow the GenAI semantic conventions.
//
// It reads only an event's counts, times, IDs, model, service tier, branch and declared task.
package otlp

import (
	"cmp"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"majordomus/internal/finding"
	"majordomus/usage"
	"majordomus/usage/agents"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/internal/extract"
)

const errInvalidTask extract.Error = "a majordomus.task that is not a valid task name"

// branchAttribute is on the root span of a Copilot trace, and applies to all of its calls.
const branchAttribute = "github.copilot.git.branch"

// parseLogs returns the requests in log records. An unread entry has no path, and a plausible time only if its event has one.
func parseLogs(logs plog.Logs) Body {
	var result extract.Collector
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			sender := findSender(resource.Resource(), scope.Scope())
			for _, record := range scope.LogRecords().All() {
				event := agent.Event{
					Body: record.Body().Str(), Sender: sender, Attributes: record.Attributes(), Resource: resource.Resource().Attributes(),
					Timestamp: cmp.Or(record.Timestamp(), record.ObservedTimestamp()), TraceID: record.TraceID(), SpanID: record.SpanID(),
				}
				event.Name = cmp.Or(event.GetString("event.name"), record.EventName(), event.Body)
				if parse := findParser(&event, false); parse != nil {
					addEvent(&result, &event, parse, "")
				}
			}
		}
	}
	return Body{ParseResult: result.ParseResult}
}

// parseTraces is [parseLogs] for spans. It skips a model call that is an ancestor of another, because it is their sum.
func parseTraces(traces ptrace.Traces) Body {
	type spanKey struct {
		trace pcommon.TraceID
		span  pcommon.SpanID
	}
	var calls []*agent.Event
	parents := map[spanKey]spanKey{}
	branches := map[pcommon.TraceID]string{}
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			sender := findSender(resource.Resource(), scope.Scope())
			for _, span := range scope.Spans().All() {
				event := &agent.Event{
					Sender: sender, Attributes: span.Attributes(), Resource: resource.Resource().Attributes(),
					Timestamp: cmp.Or(span.EndTimestamp(), span.StartTimestamp()), TraceID: span.TraceID(), SpanID: span.SpanID(),
				}
				if !span.ParentSpanID().IsEmpty() {
					parents[spanKey{event.TraceID, event.SpanID}] = spanKey{event.TraceID, span.ParentSpanID()}
				}
				if branch := event.GetString(branchAttribute); branch != "" {
					branches[event.TraceID] = branch
				}
				if findParser(event, true) != nil {
					calls = append(calls, event)
				}
			}
		}
	}
	isAncestor := map[spanKey]bool{}
	for _, call := range calls {
		for parent, ok := parents[spanKey{call.TraceID, call.SpanID}]; ok && !isAncestor[parent]; parent, ok = parents[parent] {
			isAncestor[parent] = true
		}
	}
	var result extract.Collector
	for _, call := range calls {
		if !isAncestor[spanKey{call.TraceID, call.SpanID}] {
			addEvent(&result, call, findParser(call, true), branches[call.TraceID])
		}
	}
	return Body{ParseResult: result.ParseResult, HasSpans: true}
}

// findSender returns the name of the agent that sent a scope's data, or "" for any other
// program. The scope's name takes precedence, because users can rename the service.
func findSender(resource pcommon.Resource, scope pcommon.InstrumentationScope) string {
	service := (&agent.Event{Attributes: resource.Attributes()}).GetString("service.name")
	for _, name := range []string{scope.Name(), service} {
		for descriptor := range agents.All() {
			telemetry := descriptor.Telemetry
			if telemetry != nil && (name == descriptor.Name || telemetry.IsSender != nil && telemetry.IsSender(name)) {
				return descriptor.Name
			}
		}
	}
	return ""
}

// findParser returns the parser for event, or nil if it contains no request.
func findParser(event *agent.Event, isSpan bool) agent.EventParser {
	for descriptor := range agents.All() {
		if telemetry := descriptor.Telemetry; telemetry != nil && telemetry.UsesSpans == isSpan && telemetry.Matches(event) {
			if telemetry.HasUsage != nil && !telemetry.HasUsage(event) {
				return nil
			}
			return telemetry.Parse
		}
	}
	if event.Sender == "" && event.IsModelCall() {
		return parseModelCall
	}
	return nil
}

func addEvent(result *extract.Collector, event *agent.Event, parse agent.EventParser, branch string) {
	request, labels := parse(event)
	request.Time = event.Time()
	task := strings.TrimSpace(event.GetInherited("majordomus.task"))
	if usage.ValidateTaskName(task) == nil {
		labels.Task.Name = task
	}
	if event.Err == nil {
		event.Err = result.AddRecord(usage.Record{Request: request, Branch: branch}, labels)
	}
	if labels.Task.Name != task {
		event.SetError(errInvalidTask)
	}
	result.ReportError(event.Err, usage.Unread{Agent: labels.Agent, Time: request.Time, Session: labels.Session})
}

// parseModelCall parses a call by the GenAI semantic conventions, whose agent is the service that sent it.
func parseModelCall(event *agent.Event) (usage.Request, usage.Labels) {
	agentName := SourceName
	if service := event.GetInherited("service.name"); len(service) <= usage.MaxNameBytes && !strings.HasPrefix(service, "unknown_service") {
		agentName = cmp.Or(finding.Sanitize(service), SourceName)
	}
	return event.ParseModelCall(agentName)
}
