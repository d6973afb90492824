name: majordomus
description: Check a change's plan and its AI agents' spending before it is merged.

inputs:
  directory:
    description: The path of the checkout to check.
    default: .
  token:
    description: A token that may read reviews and write pull-request comments. If empty, neither is done.
    default: ${{ github.token }}
  arguments:
    description: Additional arguments for majordomus ci, separated by spaces.
    default: ""
  program:
    description: The path of an installed majordomus. If empty, the action installs its own copy.
    default: ""
  release:
    description: The release to download, as OWNER/NAME@TAG. If empty, the action's own repository and ref.
    default: ""
  release-token:
    description: A token that may read that release.
    default: ${{ github.token }}

outputs:
  result:
    description: pass, warn, refuse, approval_required, or error if the change could not be evaluated.
    value: ${{ steps.check.outputs.result || 'error' }}
  json:
    description: The path of the complete result, as JSON.
    value: ${{ steps.check.outputs.json }}

runs:
  using: composite
  steps:
    - id: download
      if: inputs.program == ''
      shell: bash
      working-directory: ${{ inputs.directory }}
      env:
        RELEASE: ${{ inputs.release || format('{0}@{1}', github.action_repository, github.action_ref) }}
        GH_TOKEN: ${{ inputs.release-token }}
        GH_ENTERPRISE_TOKEN: ${{ inputs.release-token }}
        PULL_REQUEST_HEAD: ${{ github.event.pull_request.head.sha }}
      run: bash "$GITHUB_ACTION_PATH/action/install.sh" download
    - if: inputs.program == '' && steps.download.outputs.program == ''
      uses: actions/setup-go@v7
      with:
        go-version: "1.27"
        # A pull request can poison the caches that its own jobs read.
        cache: false
    - id: build
      if: inputs.program == '' && steps.download.outputs.program == ''
      shell: bash
      working-directory: ${{ inputs.directory }}
      run: bash "$GITHUB_ACTION_PATH/action/install.sh" build
    - id: check
      shell: bash
      working-directory: ${{ inputs.directory }}
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        ARGUMENTS: ${{ inputs.arguments }}
        PROGRAM: ${{ inputs.program || steps.download.outputs.program || steps.build.outputs.program }}
      run: |
        json="$(mktemp -d "$RUNNER_TEMP/majordomus.XXXXXX")/result.json"
        echo "json=$json" >>"$GITHUB_OUTPUT"
        set -f # ARGUMENTS is split into words, but not expanded as file names
        "$PROGRAM" ci --write "json=$json" $ARGUMENTS
