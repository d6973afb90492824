// This file was made by `majordomus hooks install`, which also updates it. It passes opencode's events to majordomus.
import { execFile } from "node:child_process";

const hookArguments = ["hook", "opencode"];

export const Majordomus = async ({ client, directory }) => {
  const rootSessionIds = new Map();
  const briefs = new Map();

  // A sub-agent has a session of its own, but spends its root session's budget.
  async function findRootSessionId(id) {
    if (!rootSessionIds.has(id)) {
      const parentId = await client.session.get({ path: { id } }).then((session) => session.data?.parentID, () => undefined);
      rootSessionIds.set(id, parentId ? await findRootSessionId(parentId) : id);
    }
    return rootSessionIds.get(id);
  }

  // Returns the additional context, and throws for a denial. A missing program or a crash never blocks opencode.
  async function callHook(eventName, sessionId, fields) {
    const rootId = await findRootSessionId(sessionId);
    const event = { hook_event_name: eventName, session_id: rootId, agent_id: rootId === sessionId ? "" : sessionId, cwd: directory, ...fields };
    const response = await new Promise((resolve) => {
      const child = execFile("majordomus", hookArguments, { timeout: 60_000 }, (_error, stdout) => resolve(stdout));
      child.stdin.on("error", () => {}).end(JSON.stringify(event));
    }).then(JSON.parse).catch(() => ({}));
    if (response.systemMessage) client.tui.showToast({ body: { message: response.systemMessage, variant: "warning" } }).catch(() => {});
    if (response.decision === "deny") throw new Error(response.reason);
    return response.hookSpecificOutput?.additionalContext;
  }

  const describeTool = (name, input) => ({ tool_name: name, tool_input: { ...input, file_path: input?.filePath, patch: input?.patchText } });

  return {
    // The brief is read once a session, because a system prompt that changes invalidates the prompt cache.
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      if (!sessionID) return;
      if (!briefs.has(sessionID)) briefs.set(sessionID, callHook("SessionStart", sessionID));
      const brief = await briefs.get(sessionID);
      if (brief) system.push(brief);
    },
    "chat.params": async ({ sessionID }) => {
      await callHook("BeforeModel", sessionID);
    },
    "tool.execute.before": async ({ sessionID, tool }, { args }) => {
      await callHook("BeforeTool", sessionID, describeTool(tool, args));
    },
    "tool.execute.after": async ({ sessionID, tool, args }, result) => {
      const notice = await callHook("AfterTool", sessionID, describeTool(tool, args));
      if (notice && typeof result?.output === "string") result.output += `\n\n${notice}`;
      else if (notice) result?.content?.push({ type: "text", text: notice });
    },
    event: async ({ event }) => {
      if (event.type === "session.idle") await callHook("Idle", event.properties.sessionID);
    },
  };
};
