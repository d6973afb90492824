package load

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"majordomus/economics/prices"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/parse"
	"majordomus/issues"
	"majordomus/policy"
	"majordomus/usage/agents"
	"majordomus/usage/attribution"
)

// Finding codes for a head whose policy is not the one in effect.
const (
	PolicyDiffers    finding.Code = "policy_differs"
	PolicyUnreadable finding.Code = "policy_unreadable"
)

// PolicyFile is an unparsed policy.
type PolicyFile struct {
	Path string
	Data []byte
}

func (f *PolicyFile) parse() (*policy.Policy, error) {
	parsed, err := policy.Parse(f.Data, agents.ListNamesWithLogs()...)
	if err != nil {
		return nil, finding.WithLocation(err, f.Path, 0)
	}
	return parsed, nil
}

// ReadPolicyFile returns the revision's own policy file, or nil if it has none.
func (r *Revision) ReadPolicyFile() (*PolicyFile, error) {
	data, err := r.readFile(policy.Path)
	if data == nil {
		return nil, err
	}
	return &PolicyFile{Path: policy.Path, Data: data}, nil
}

// LoadPolicy returns the revision's own policy, or nil if it has none.
func (r *Revision) LoadPolicy() (*policy.Policy, error) {
	file, err := r.ReadPolicyFile()
	if file == nil {
		return nil, err
	}
	return file.parse()
}

// HasPolicy reports whether the work tree or the default branch has a policy file, valid or not.
func (r *Repository) HasPolicy() bool {
	work, err := r.LoadWorkTree()
	if err != nil {
		return false
	}
	if file, err := work.ReadPolicyFile(); file != nil || err != nil {
		return true
	}
	_, base, err := r.LoadTargetBranch(work)
	if err != nil {
		return false
	}
	file, _ := base.ReadPolicyFile()
	return file != nil
}

// selectPolicy sets inputs.Policy to override if it is not nil, and otherwise to the policy of
// base, so that a change cannot relax its own limits. It uses the policy of head if base has
// none, or if that of base is invalid and isPolicyOnly reports that the change edits nothing else.
func selectPolicy(inputs *evaluate.Inputs, base, head *Revision, override *PolicyFile, isPolicyOnly bool) (err error) {
	if override != nil {
		inputs.Basis.PolicySource = override.Path
		inputs.Policy, err = override.parse()
		return err
	}
	source := base
	inputs.Policy, err = base.LoadPolicy()
	if inputs.Policy == nil && (err == nil || isPolicyOnly) {
		source = head
		inputs.Policy, err = head.LoadPolicy()
		if inputs.Policy == nil && err == nil {
			err = head.checkPolicyFileName()
		}
	}
	if parseErr, ok := errors.AsType[*finding.Error](err); ok && parseErr.Path == policy.Path && source.Commit != "" {
		annotated := *parseErr
		annotated.Message += " (in " + source.Name + ")"
		if source == base && !errors.Is(err, gitrepo.ErrNotFound) {
			annotated.Fix += "\nfix it in a change that modifies nothing else"
		}
		return &annotated
	}
	if isPolicyOnly && source == base {
		// An invalid policy in head is reported by reportPolicyDifference.
		if proposed, _ := head.LoadPolicy(); proposed != nil {
			inputs.ProposedPrices, _ = prices.New(proposed.Prices)
		}
	}
	if inputs.Policy == nil {
		inputs.Policy = policy.Default()
	} else {
		inputs.Basis.PolicySource = source.Name
	}
	return err
}

// checkPolicyFileName returns an error for a file that looks like a misnamed policy.
// Ignoring it would apply the default policy, which has no limits.
func (r *Revision) checkPolicyFileName() error {
	entries, err := r.readDir(path.Dir(policy.Path))
	for _, entry := range entries {
		file := path.Join(path.Dir(policy.Path), entry.Name())
		if file != policy.Path && strings.EqualFold(cmp.Or(parse.SuggestYAMLName(file), file), policy.Path) {
			fix := finding.FormatCommand("git", "mv", file, policy.Path)
			return &finding.Error{Path: file, Message: "this file is ignored, because the policy path is " + policy.Path, Fix: fix}
		}
	}
	return err
}

// reportPolicyDifference adds a finding if the policy of head is not the one in effect. The
// finding has invalidLevel if that policy cannot be read, and level otherwise.
func reportPolicyDifference(inputs *evaluate.Inputs, base, head *Revision, level, invalidLevel finding.Level) error {
	baseText, err := base.readFile(policy.Path)
	if baseText == nil {
		return err
	}
	headText, err := head.readFile(policy.Path)
	if err == nil && isSameText(baseText, headText) || inputs.Basis.PolicySource == head.Name {
		return nil
	}
	if err == nil {
		_, err = head.LoadPolicy()
	}
	difference := finding.Finding{Level: level, Code: PolicyDiffers, Subject: "policy"}
	switch {
	case err != nil:
		difference = finding.WithLocation(err, policy.Path, 0).ToFinding(invalidLevel, PolicyUnreadable, "policy")
	case headText == nil:
		difference.Message = head.Name + " has no policy; the policy in " + base.Name + " applies"
	default:
		difference.Path = policy.Path
		difference.Message = "the policy in " + head.Name + " differs; the policy in " + base.Name + " applies until the change is merged"
	}
	inputs.Findings = append(inputs.Findings, difference)
	return nil
}

// applyPolicy sets the fields of inputs that derive from inputs.Policy, which was read from policyPath.
// names has the default branch and the issue IDs.
func applyPolicy(inputs *evaluate.Inputs, policyPath string, names *attribution.TaskResolver) (err error) {
	inputs.Prices, err = prices.New(inputs.Policy.Prices)
	if err != nil {
		return finding.WithLocation(err, policyPath, 0)
	}
	inputs.Basis.PriceList = inputs.Prices.Name()
	inputs.Namer = &attribution.TaskResolver{DefaultBranch: names.DefaultBranch, IssueIDs: names.IssueIDs, NormalizeID: names.NormalizeID, Tickets: inputs.Policy.Tickets}
	return nil
}

// completeInputs adds the plans, prices, task namer and cache to inputs whose Policy is set.
func completeInputs(inputs *evaluate.Inputs, base, head *Revision, defaultBranch string) error {
	names := &attribution.TaskResolver{DefaultBranch: defaultBranch}
	for _, revision := range slices.Compact([]*Revision{base, head}) {
		plan, err := revision.LoadPlan()
		if err != nil {
			return err
		}
		ids, err := plan.ListIssueIDs()
		if err != nil {
			return err
		}
		names.IssueIDs = append(names.IssueIDs, ids...)
		if plan.Exists() && plan.layout.Format == issues.Backlog {
			names.NormalizeID = issues.Backlog.NormalizeID
		}
	}
	inputs.Base = base.plan
	inputs.Head = head.plan
	inputs.Cache = base.repo.cache
	return applyPolicy(inputs, policy.Path, names)
}

// ReplacePolicy returns a copy of inputs with the limits, prices and tickets of another policy.
func ReplacePolicy(inputs evaluate.Inputs, file *PolicyFile) (evaluate.Inputs, error) {
	inputs.Findings = nil
	err := selectPolicy(&inputs, nil, nil, file, false)
	if err == nil {
		err = applyPolicy(&inputs, file.Path, inputs.Namer)
	}
	return inputs, err
}
