git switch -qc checkout
mkdir -p ~/.claude/projects/shop
awk -v dir="$(pwd -P)" 'BEGIN {
  context = 20000
  for (i = 0; i < 96; i++) {
    cached = i % 24 == 0 ? 0 : context
    context += 1600
    printf "{\"type\":\"assistant\",\"cwd\":\"%s\",\"sessionId\":\"5f0c2a9e\",\"timestamp\":\"2027-03-01T%02d:%02d:00Z\",", dir, 10 + int(i / 24), i % 24
    printf "\"requestId\":\"req_%d\",\"message\":{\"id\":\"msg_%d\",\"model\":\"claude-opus-4-5\",\"stop_reason\":\"end_turn\",", i, i
    printf "\"usage\":{\"input_tokens\":60,\"cache_read_input_tokens\":%d,\"cache_creation_input_tokens\":%d,\"output_tokens\":900}}}\n", cached, context - cached
  }
}' > ~/.claude/projects/shop/5f0c2a9e.jsonl
