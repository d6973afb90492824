# AI agent spending limits per issue, ticket or branch.
# "majordomus budget suggest" proposes limits from past work.
version: 1
profiles: {default: implementation}
budgets:
  mode: warn # "refuse" fails the check when a task exceeds a limit
  tickets: [github, jira]
  profiles:
    implementation:
      max_cost_usd: 25
      max_fresh_tokens: 3M # all tokens except cache reads
