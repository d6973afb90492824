#!/bin/bash
# Writes a store.db that uses every bucket, and prints its path.
# Usage: generate.sh PATH_TO_MAJORDOMUS
#
# store-v1.db.gz is the output of this script for commit 7dd5b42. Never replace it: add a fixture for each new format version.
set -euo pipefail
root=/tmp/store-fixture
mkdir "$root" "$root/bin" "$root/home" "$root/shop"
cp "$1" "$root/bin/majordomus"
for name in $(compgen -e); do unset "$name"; done
export HOME=$root/home PATH=$root/bin:/usr/bin:/bin GIT_CONFIG_NOSYSTEM=1 TZ=UTC
export GIT_AUTHOR_NAME=Ana GIT_AUTHOR_EMAIL=ana@example.com GIT_COMMITTER_NAME=Ana GIT_COMMITTER_EMAIL=ana@example.com
exec 3>&1 1>&2
cd "$root/shop"
logs=$HOME/.claude/projects/-tmp-store-fixture-shop
mkdir -p "$logs"

minute=0
advance_clock() {
	minute=$((minute + 1))
	MAJORDOMUS_NOW=$(date -d "2027-03-01T09:00:00Z + $minute minutes" +%FT%TZ)
	export MAJORDOMUS_NOW GIT_AUTHOR_DATE=$MAJORDOMUS_NOW GIT_COMMITTER_DATE=$MAJORDOMUS_NOW
}
run() { advance_clock && "$@"; }
commit() { git add -A && run git commit -q --allow-empty -m "$1"; }
# log_request SESSION INPUT_TOKENS [DIRECTORY]
log_request() {
	advance_clock
	printf '{"type":"assistant","cwd":"%s","sessionId":"%s","timestamp":"%s","requestId":"req_%d","message":{"id":"msg_%d","model":"claude-sonnet-4-5","stop_reason":"end_turn","usage":{"input_tokens":%d,"output_tokens":7}}}\n' \
		"${3:-$PWD}" "$1" "$MAJORDOMUS_NOW" $minute $minute "$2" >>"$logs/$1.jsonl"
	touch -d "$MAJORDOMUS_NOW" "$logs/$1.jsonl"
}
# send_telemetry SESSION TASK INPUT_TOKENS
send_telemetry() {
	local format='{"key":"%s","value":{"stringValue":"%s"}},' resource attributes
	resource=$(printf "$format" service.name claude-code majordomus.task "$2")
	attributes=$(printf "$format" event.name api_request event.timestamp "$MAJORDOMUS_NOW" session.id "$1" request_id "req_$1" \
		model claude-sonnet-4-5 input_tokens "$3" output_tokens 5 cache_read_tokens 4 cache_creation_tokens 3 cost_usd 0.125 speed fast)
	curl -sSf --noproxy '*' -H 'Content-Type: application/json' "$endpoint/v1/logs" --data-binary \
		'{"resourceLogs":[{"resource":{"attributes":['"${resource%,}"']},"scopeLogs":[{"logRecords":[{"body":{"stringValue":"claude_code.api_request"},"attributes":['"${attributes%,}"']}]}]}]}'
}

git init -q -b main
commit Begin

# reverted, base
run git switch -q -c merged
log_request merged 100
run majordomus usage import
commit Merged
run git switch -q main
run git merge -q merged
run majordomus usage import
run git revert --no-edit HEAD
run majordomus usage import
git clean -fdq

# sealed, homes, renames, marks, totals, covered, staged
run git switch -q -c draft
log_request cart 2000
run majordomus usage import
run git branch -m cart
run majordomus plan start SHOP-1
echo '{"type":"result","subtype":"success","uuid":"u1","session_id":"cart","total_cost_usd":0.0061,"usage":{"input_tokens":2000,"output_tokens":7},"modelUsage":{"claude-sonnet-4-5":{"inputTokens":2000,"outputTokens":7,"costUSD":0.0061}}}' >"$root/output.json"
touch -d "$MAJORDOMUS_NOW" "$root/output.json"
run majordomus usage import "$root/output.json"
run majordomus finish SHOP-1 --outcome partial
log_request assigned 40
run majordomus usage assign assigned SHOP-2
run majordomus hooks install git
commit Cart
run majordomus hooks uninstall git

# pending, unread, sessions
run git switch -q -c refunds main
log_request refunds 30000
log_request refunds 500
log_request foreign 9 /srv/other
log_request unread 1
echo '{"type":"assistant","cwd":"'"$PWD"'","sessionId":"unread","timestamp":"'"$MAJORDOMUS_NOW"'","message":{"id":"m","usage":{"input_tokens":"many"}}}' >>"$logs/unread.jsonl"
touch -d "$MAJORDOMUS_NOW" "$logs/unread.jsonl"
run git switch -q main
log_request open 60
run majordomus brief

# telemetry, foreign telemetry, uptimes
majordomus usage serve --listen 127.0.0.1:0 >"$root/serve.out" &
receiver=$!
trap 'kill $receiver 2>/dev/null || true' EXIT
until endpoint=$(grep -som1 'http://127.0.0.1:[0-9]*' "$root/serve.out"); do sleep 0.1; done
send_telemetry unclaimed later 800
send_telemetry foreign "" 900
kill $receiver
wait $receiver

echo "$PWD/.git/majordomus/store.db" >&3
