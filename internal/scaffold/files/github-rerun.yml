# Runs a pull request's check again after a review or its dismissal. It runs from
# the default branch, and checks out nothing.
name: majordomus-rerun

on:
  workflow_run:
    workflows: [majordomus-review]
    types: [completed]

permissions:
  actions: write

jobs:
  rerun:
    if: github.event.workflow_run.conclusion == 'success'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    concurrency: majordomus-rerun-${{ github.event.workflow_run.head_sha }}
    steps:
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_ENTERPRISE_TOKEN: ${{ github.token }}
          HEAD_SHA: ${{ github.event.workflow_run.head_sha }}
        run: |
          export GH_HOST="${GITHUB_SERVER_URL#https://}"
          actions="repos/$GITHUB_REPOSITORY/actions"
          run_id="$(gh api "$actions/workflows/majordomus.yml/runs?event=pull_request&head_sha=$HEAD_SHA" --jq '.workflow_runs[0].id // empty')"
          [ -n "$run_id" ] || exit 0
          # A run in progress may have read the reviews before this one.
          until [ "$(gh api "$actions/runs/$run_id" --jq .status)" = completed ]; do sleep 10; done
          gh api --method POST "$actions/runs/$run_id/rerun"
