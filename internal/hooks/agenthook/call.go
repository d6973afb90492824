package agenthook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"majordomus/internal/app"
	"majordomus/internal/parse"
	"majordomus/usage/agents"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/claude"
)

// maxInputBytes is large because an event may contain a tool's entire output.
const maxInputBytes = 64 << 20

// hookCall is one event, translated to Claude Code's protocol.
type hookCall struct {
	// agentName is the agent that sent the event. It differs from hookName if that agent reads Claude Code's settings.
	agentName, hookName string
	hooks               *agent.Hooks
	input               agent.HookInput
	payload             json.RawMessage
}

// readInput reads the event from env.Stdin, and selects the protocol of its sender.
func (c *hookCall) readInput(env app.Env) (err error) {
	if c.hooks, err = findHooks(c.hookName); err != nil {
		return err
	}
	var buffer bytes.Buffer
	decoder := json.NewDecoder(io.TeeReader(parse.NewTextReader(io.LimitReader(env.Stdin, maxInputBytes)), &buffer))
	err = decoder.Decode(&c.input)
	c.payload = buffer.Bytes()[:decoder.InputOffset()]
	if err == nil && c.hookName == claude.Agent {
		c.detectCaller()
	}
	if adapter := c.hooks.Adapter; err == nil && adapter != nil {
		if err := adapter.DecodeInput(&c.input, c.payload, env.Home(), env.Dir); err != nil {
			return fmt.Errorf("decode the %s event: %w", c.agentName, err)
		}
	}
	if err != nil || c.input.EventName == "" {
		return fmt.Errorf("standard input contains no %s event within the first %d MiB", c.agentName, maxInputBytes>>20)
	}
	c.input.Dir = resolvePath(env.Dir, c.input.Dir)
	return nil
}

// detectCaller switches c to the protocol of the agent that called Claude Code's hook, if that is another agent.
func (c *hookCall) detectCaller() {
	for descriptor := range agents.All() {
		if hooks := descriptor.Hooks; hooks != nil && hooks.Adapter != nil && hooks.Adapter.IsCaller(&c.input) {
			c.agentName = descriptor.Name
			c.hooks = hooks
			return
		}
	}
}

func (c *hookCall) findEvent() (event agent.HookEvent, isHandled bool) {
	index := slices.IndexFunc(c.hooks.Events, func(event agent.HookEvent) bool { return event.Name == c.input.EventName })
	if index < 0 {
		return event, false
	}
	return c.hooks.Events[index], true
}

// isBriefedByOwnHook reports whether the caller of Claude Code's hook also has a hook of its own, which sends the brief.
func (c *hookCall) isBriefedByOwnHook(repo *app.Repo) bool {
	return c.agentName != c.hookName && slices.ContainsFunc([]Scope{{Root: repo.Repository.Root}, {Home: repo.Env.Home()}}, func(scope Scope) bool {
		isInstalled, _ := IsInstalled(scope, c.agentName) // The agent cannot read invalid settings either.
		return isInstalled
	})
}

// saveUsage appends the usage in the event, if any, to the session's log.
func (c *hookCall) saveUsage(env app.Env) error {
	if c.hooks.Adapter == nil || c.hooks.Adapter.FormatUsage == nil {
		return nil
	}
	now, err := env.Now()
	if err != nil {
		return err
	}
	line, err := c.hooks.Adapter.FormatUsage(&c.input, c.payload, now)
	if err != nil || line == nil {
		return err
	}
	return app.AppendUsageLog(c.input.Transcript, line)
}

// writeResponse writes response in the caller's protocol, and returns the exit code.
func (c *hookCall) writeResponse(env app.Env, response agent.HookResponse) int {
	switch {
	case response.BlockingError != "":
		fmt.Fprintln(env.Stderr, response.BlockingError)
		return exitBlock
	case response.Failure != "":
		fmt.Fprintln(env.Stderr, response.Failure)
		return exitFailure
	case response == agent.HookResponse{}:
		return 0
	}
	var document any = response
	if adapter := c.hooks.Adapter; adapter != nil {
		event, _ := c.findEvent()
		document = adapter.EncodeResponse(event, response)
	}
	if document != nil {
		encoder := json.NewEncoder(env.Stdout)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(document) // An agent that has closed the pipe needs no response.
	}
	return 0
}
