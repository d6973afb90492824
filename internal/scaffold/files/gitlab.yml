majordomus:
  image: golang:1.27
  stage: JOB_STAGE
  needs: []
  inherit:
    default: [tags]
  interruptible: true
  rules:
    - if: JOB_RULE
    # A merge request shows the code quality report only if its target branch has one.
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "push"
  variables:
    GIT_DEPTH: "0"
    # The project that contains your copy of majordomus, and a tag or commit of it.
    # CI/CD variables of the same names override these.
    MAJORDOMUS_REPOSITORY: "TOOL_REPOSITORY"
    MAJORDOMUS_REF: "TOOL_REF"
  script:
    - |
      if [ -z "$MAJORDOMUS_REPOSITORY" ] || [ -z "$MAJORDOMUS_REF" ]; then
        echo "Set MAJORDOMUS_REPOSITORY (GROUP/NAME of your copy of majordomus) and MAJORDOMUS_REF (a tag or commit of it), in this job or as CI/CD variables."
        exit 1
      fi
    # The tool is built outside the checkout, so the merge request cannot affect the build.
    - tool="$(mktemp -d)"
    - git init -q "$tool"
    - git -C "$tool" fetch -q --depth=1 "${CI_REPOSITORY_URL%"$CI_PROJECT_PATH.git"}$MAJORDOMUS_REPOSITORY.git" "$MAJORDOMUS_REF"
    - git -C "$tool" checkout -q FETCH_HEAD
    - CGO_ENABLED=0 GOWORK=off go build -C "$tool" -o bin/majordomus ./cmd/majordomus
    - export PATH="$tool/bin:$PATH"
    - majordomus ci --write gitlab=majordomus.json --write junit=majordomus.xml
  artifacts:
    when: always
    reports:
      codequality: majordomus.json
      junit: majordomus.xml
