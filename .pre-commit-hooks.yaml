# Hooks for the pre-commit framework. They run majordomus from PATH, and abort the git
# command only on exit code 10 (refuse) or 15 (approval required). See docs/hooks.md.
- id: majordomus-pre-commit
  name: Record the task's usage and evaluate completed issues
  entry: sh -c 'majordomus hook pre-commit || case $? in 10 | 15) exit 1 ;; *) echo "continuing without majordomus" >&2 ;; esac'
  language: system
  stages: [pre-commit]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: 3.2.0
- id: majordomus-post-commit
  name: Preserve ledger segments in a revert
  entry: sh -c 'majordomus hook post-commit || case $? in 10 | 15) exit 1 ;; *) echo "continuing without majordomus" >&2 ;; esac'
  language: system
  stages: [post-commit]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: 3.2.0
- id: majordomus-pre-push
  name: Check the pushed commits
  entry: sh -c 'majordomus hook pre-push || case $? in 10 | 15) exit 1 ;; *) echo "continuing without majordomus" >&2 ;; esac'
  language: system
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: 3.2.0
- id: majordomus-post-checkout
  name: Save the worktree's branch switches
  entry: sh -c 'majordomus hook post-checkout || case $? in 10 | 15) exit 1 ;; *) echo "continuing without majordomus" >&2 ;; esac'
  language: system
  stages: [post-checkout]
  pass_filenames: false
  always_run: true
  minimum_pre_commit_version: 3.2.0
