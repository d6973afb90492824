package scaffold

import (
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"majordomus/internal/fileutil"
	"majordomus/internal/parse"
)

const (
	mergeRequestRule = `$CI_PIPELINE_SOURCE == "merge_request_event"`
	branchRule       = "$CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH != $CI_DEFAULT_BRANCH"
)

// pipelineScan is what a GitLab configuration and its local includes show about its kinds of pipeline.
type pipelineScan struct {
	root    string
	visited map[string]bool
	// mayHaveWorkflow is true if there are workflow rules, or an include that cannot be read here.
	mayHaveWorkflow, mentionsMergeRequests bool
}

// selectGitLabRule returns the job's rule for the project with the configuration data. Where it can, it adds no new
// kind of pipeline: one with only this job would replace the project's tests as the merge request's status.
func (in *initializer) selectGitLabRule(data []byte) string {
	scan := pipelineScan{root: in.root, visited: map[string]bool{}}
	scan.readFile(data)
	switch {
	case scan.mayHaveWorkflow:
		return mergeRequestRule + " || (" + branchRule + ")"
	case scan.mentionsMergeRequests:
		return mergeRequestRule
	}
	return branchRule
}

func (s *pipelineScan) readFile(data []byte) {
	var pipeline struct {
		Workflow struct{ Rules yaml.Node }
		Include  yaml.Node
	}
	_ = yaml.Unmarshal(data, &pipeline) // GitLab reports an invalid pipeline
	s.mayHaveWorkflow = s.mayHaveWorkflow || !pipeline.Workflow.Rules.IsZero()
	s.mentionsMergeRequests = s.mentionsMergeRequests || regexp.MustCompile(`(?im)^[^#\n]*merge_request`).Match(data)
	switch {
	case pipeline.Include.Kind == yaml.SequenceNode:
		for _, item := range pipeline.Include.Content {
			s.readInclude(item)
		}
	case !pipeline.Include.IsZero():
		s.readInclude(&pipeline.Include)
	}
}

func (s *pipelineScan) readInclude(node *yaml.Node) {
	var include struct{ Local, Template string }
	if err := node.Decode(&include); err != nil {
		include.Local = node.Value
	}
	path := strings.TrimPrefix(include.Local, "/")
	if include.Template != "" {
		s.mayHaveWorkflow = s.mayHaveWorkflow || strings.HasPrefix(include.Template, "Workflows/")
		return
	}
	if s.visited[path] || path == ".gitlab/majordomus.yml" {
		return
	}
	s.visited[path] = true
	data, err := fileutil.ReadFile(filepath.Join(s.root, path), parse.MaxYAMLBytes)
	if err != nil {
		s.mayHaveWorkflow = true
		return
	}
	s.readFile(data)
}
