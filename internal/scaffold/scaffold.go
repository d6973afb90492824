// Package scaffold writes a repository's initial policy and CI job. It never overwrites a file.
package scaffold

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
)

var (
	//go:embed files/policy.yaml
	initialPolicy string
	//go:embed files/github.yml
	githubWorkflow string
	//go:embed files/github-pinned.yml
	githubPinnedSteps string
	//go:embed files/github-variables.yml
	githubVariableSteps string
	//go:embed files/github-review.yml
	githubReviewWorkflow string
	//go:embed files/github-rerun.yml
	githubRerunWorkflow string
	//go:embed files/gitlab.yml
	gitlabJob string
)

// initializer writes files under root, and collects the result.
type initializer struct {
	root string
	result.Init
}

// Init writes the policy, the ledger's .gitattributes, and job unless it is nil, into the checkout at root.
func Init(root string, job *Job) (result.Init, error) {
	in := initializer{root: root}
	isNewPolicy, err := in.createFile(policy.Path, initialPolicy)
	if err != nil {
		return in.Init, err
	}
	if _, err := in.createFile(ledger.AttributesPath, ledger.Attributes); err != nil {
		return in.Init, err
	}
	if job != nil {
		if err := in.writeJob(job); err != nil {
			return in.Init, err
		}
	}
	if len(in.WrittenPaths) > 0 {
		in.addStep("stage the files, then commit and merge", "git add :/"+strings.Join(in.WrittenPaths, " :/"))
	}
	if isNewPolicy || job == nil {
		in.addStep("see what each branch has cost", "majordomus report")
		in.addStep("record usage with every commit", "majordomus hooks install")
	} else {
		in.addStep("verify that usage is recorded", "majordomus doctor")
	}
	if job == nil {
		in.addStep("check changes in CI (or gitlab)", "majordomus init --ci github")
	}
	return in.Init, nil
}

func (in *initializer) addStep(purpose, command string) {
	in.NextSteps = append(in.NextSteps, result.InitStep{Purpose: purpose, Command: command})
}

// createFile writes name unless it exists, even as a dangling symbolic link.
func (in *initializer) createFile(name, content string) (isCreated bool, err error) {
	if _, err = os.Lstat(filepath.Join(in.root, name)); err == nil {
		in.KeptPaths = append(in.KeptPaths, name)
		return false, nil
	}
	if errors.Is(err, fs.ErrPermission) {
		return false, err
	}
	if err = fileutil.NewWriter(in.root).Write(name, []byte(content)); err != nil {
		return false, err
	}
	in.WrittenPaths = append(in.WrittenPaths, name)
	return true, nil
}

// The supported CI services.
const (
	GitHub = "github"
	GitLab = "gitlab"
)

// Job is a CI job that runs the check. It builds majordomus from the team's own
// repository, because any default address could belong to a third party.
type Job struct {
	service         string
	repository, ref string // empty if CI variables provide them
}

// NewJob returns the job for service. tool is OWNER/NAME@REF or "".
func NewJob(service, tool string) (*Job, error) {
	name := strings.ToLower(service)
	if name != GitHub && name != GitLab {
		return nil, fmt.Errorf("unsupported CI service %q; --ci takes %s or %s", service, GitHub, GitLab)
	}
	if tool == "" {
		return &Job{service: name}, nil
	}
	match := regexp.MustCompile(`^(\w[\w.-]*(?:/\w[\w.-]*)+)@(\w[\w./+-]*)$`).FindStringSubmatch(tool)
	if match == nil || name == GitHub && strings.Count(match[1], "/") != 1 {
		return nil, fmt.Errorf("--tool takes OWNER/NAME@REF, your copy of majordomus and a tag or commit of it, not %q", tool)
	}
	return &Job{service: name, repository: strings.TrimSuffix(match[1], ".git"), ref: match[2]}, nil
}

// writeJob creates the file of job, and adds the remaining manual steps.
func (in *initializer) writeJob(job *Job) (err error) {
	path := ".github/workflows/majordomus.yml"
	template := githubWorkflow + githubPinnedSteps
	if job.service == GitLab {
		if path, template, err = in.buildGitLabJob(); err != nil {
			return err
		}
	} else if job.repository == "" {
		template = githubWorkflow + githubVariableSteps
	}
	isCreated, err := in.createFile(path, strings.NewReplacer("TOOL_REPOSITORY", job.repository, "TOOL_REF", job.ref).Replace(template))
	switch needsVariables := isCreated && job.repository == ""; {
	case err == nil && !isCreated && job.repository != "":
		in.addStep("--tool had no effect: edit "+path+", or delete it and run this again", "")
	case needsVariables && job.service == GitHub:
		in.addStep("set the repository of your copy of majordomus; the job fails until then", "gh variable set MAJORDOMUS_REPOSITORY")
		in.addStep("set the tag or commit to build", "gh variable set MAJORDOMUS_REF")
	case needsVariables:
		in.addStep("specify your copy of majordomus in "+path+" (MAJORDOMUS_REPOSITORY, MAJORDOMUS_REF); the job fails until then", "")
	}
	if err != nil {
		return err
	}
	if job.service == GitLab {
		in.addStep("to read approvals and write the note, set the CI/CD variable MAJORDOMUS_GITLAB_TOKEN to a project access token (scope api, role Reporter)", "")
		return nil
	}
	if isCreated {
		in.addStep(`once the job has run, make "majordomus" a required status check; until then it blocks no merge`, "")
	}
	if _, err := in.createFile(".github/workflows/majordomus-review.yml", githubReviewWorkflow); err != nil {
		return err
	}
	_, err = in.createFile(".github/workflows/majordomus-rerun.yml", githubRerunWorkflow)
	return err
}

// buildGitLabJob returns the job's path and template: the pipeline file itself, or a file to include in an existing pipeline.
func (in *initializer) buildGitLabJob() (path, template string, err error) {
	const pipelinePath = ".gitlab-ci.yml"
	path = pipelinePath
	stage := "test"
	rule := mergeRequestRule
	data, err := fileutil.ReadFile(filepath.Join(in.root, path), parse.MaxYAMLBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", "", finding.WithLocation(err, path, 0)
	}
	var pipeline struct {
		Stages     []string
		Majordomus yaml.Node
	}
	_ = yaml.Unmarshal(data, &pipeline) // GitLab reports an invalid pipeline; the defaults apply here
	if err == nil && pipeline.Majordomus.IsZero() {
		path = ".gitlab/majordomus.yml"
		if !bytes.Contains(data, []byte(path)) {
			in.addStep(`add "- local: `+path+`" under "include:" in `+pipelinePath, "")
		}
		rule = in.selectGitLabRule(data)
		// GitLab does not run a pipeline whose only stages are .pre and .post.
		stages := slices.DeleteFunc(pipeline.Stages, func(name string) bool { return strings.HasPrefix(name, ".") })
		if len(stages) > 0 && !slices.Contains(stages, stage) {
			stage = stages[0]
		}
	}
	return path, strings.NewReplacer("JOB_STAGE", strconv.Quote(stage), "JOB_RULE", rule).Replace(gitlabJob), nil
}
