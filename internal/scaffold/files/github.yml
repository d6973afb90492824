name: majordomus

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # edited includes a change of base
  merge_group:

permissions:
  contents: read
  pull-requests: write # to read reviews, and post the result as a comment

concurrency:
  group: majordomus-${{ github.ref }}
  cancel-in-progress: true

jobs:
  majordomus:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
