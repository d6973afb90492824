# Triggers majordomus-rerun.yml. This workflow cannot run the check again itself,
# because its token is read-only for a fork.
name: majordomus-review

on:
  pull_request_review:
    types: [submitted, dismissed]

permissions: {}

jobs:
  review:
    if: github.event.action == 'dismissed' || github.event.review.state != 'commented'
    runs-on: ubuntu-latest
    steps:
      - run: echo "The majordomus check will run again."
