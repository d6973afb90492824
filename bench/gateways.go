//go:build linux

package main

import (
	"bytes"
	"fmt"
	"path/filepath"

	"majordomus/usage"
)

// listGatewayRepos returns the import table's rows for the gateways, whose exports are imported by path.
func listGatewayRepos() []logRepo {
	const activityHeader = "generation_id,created_at,cost_total,tokens_prompt,tokens_cached,tokens_completion,model_permaslug,api_key_name\n"
	return []logRepo{
		{agent: "litellm", importFlag: "--all", writeLogs: newExportWriter("", formatSpendRow)},
		{agent: "openrouter", isDense: true, importFlag: "--all", writeLogs: newExportWriter(activityHeader, formatActivityRow)},
		{agent: "bedrock", importFlag: "--all", writeLogs: newExportWriter("", formatInvocation)},
	}
}

// newExportWriter returns a writer of one export with every session. Every row is tagged with the repository.
func newExportWriter(header string, formatRow func(s logSession, timestamp, repository string, tokens usage.Tokens) string) logWriter {
	return func(dir string, megabytes int) totals {
		export := bytes.NewBufferString(header)
		generated := writeSessions(megabytes, func(s logSession) int {
			previousLength := export.Len()
			for i := range requestsPerSession {
				tokens := s.nextTokens()
				s.addRequest(tokens)
				export.WriteString(formatRow(s, s.getRequestTime(i).Format(timestampLayout), "acme/"+filepath.Base(dir), tokens))
			}
			return export.Len() - previousLength
		})
		writeFile(filepath.Join(dir+".home", "export.log"), export.Bytes())
		return generated
	}
}

func formatSpendRow(s logSession, timestamp, repository string, tokens usage.Tokens) string {
	return fmt.Sprintf(`{"request_id":%q,"startTime":%q,"model":%q,"spend":0.01,"prompt_tokens":%d,"completion_tokens":%d,"request_tags":["repo:%s"],`+
		`"metadata":{"usage_object":{"cache_read_input_tokens":%d,"cache_creation_input_tokens":%d}},"response":%s}`+"\n",
		s.nextID(), timestamp, models[0], tokens.Prompt(), tokens.Output, repository, tokens.CacheRead, tokens.CacheWrite, s.nextJSONString(3000, 1.4))
}

func formatActivityRow(s logSession, timestamp, repository string, tokens usage.Tokens) string {
	return fmt.Sprintf("gen-%s,%s,0.01,%d,%d,%d,%s,repo:%s\n", s.nextID(), timestamp, tokens.Prompt(), tokens.CacheRead, tokens.Output, models[0], repository)
}

func formatInvocation(s logSession, timestamp, repository string, tokens usage.Tokens) string {
	return fmt.Sprintf(`{"schemaType":"ModelInvocationLog","requestId":%q,"timestamp":%q,"modelId":%q,"requestMetadata":{"repo":%q},`+
		`"input":{"inputTokenCount":%d,"cacheReadInputTokenCount":%d,"cacheWriteInputTokenCount":%d,"inputBodyJson":%s},"output":{"outputTokenCount":%d}}`+"\n",
		s.nextUUID(), timestamp, models[0], repository, tokens.Input, tokens.CacheRead, tokens.CacheWrite, s.nextJSONString(3000, 1.4), tokens.Output)
}
