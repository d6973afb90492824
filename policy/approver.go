package policy

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"

	"majordomus/internal/finding"
)

// Service is a hosting service on which changes are reviewed.
type Service string

// The values of Service. Each is also a key of an approver in the policy file.
const (
	GitHub Service = "github"
	GitLab Service = "gitlab"
)

// Approver is a person who may approve exemptions by a signature or a review, and grants by a signature.
type Approver struct {
	Keys   []ssh.PublicKey
	Logins map[Service]string
}

// ListSigners returns the sorted names of the approvers who have a key.
func (p *Policy) ListSigners() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Approvers)), func(name string) bool { return len(p.Approvers[name].Keys) == 0 })
}

// HasSigners reports whether an approver has a key.
func (p *Policy) HasSigners() bool { return len(p.ListSigners()) > 0 }

// ListLogins returns the approvers' sorted logins on service.
func (p *Policy) ListLogins(service Service) (logins []string) {
	for _, approver := range p.Approvers {
		if login := approver.Logins[service]; login != "" {
			logins = append(logins, login)
		}
	}
	slices.Sort(logins)
	return slices.Compact(logins)
}

// declareApprover declares one key, a list of keys, or a mapping of logins and keys.
func (p *Policy) declareApprover(n node) Shape {
	if n.key == "" || finding.Sanitize(n.key) != n.key {
		n.failf("use printable text", "invalid approver name %.60q", n.key)
	}
	approver := Approver{Logins: map[Service]string{}}
	declareLogin := func(service Service) Field {
		var login string
		return optional(string(service), scalar(&login, parseLogin).then(func(node) { approver.Logins[service] = login }))
	}
	keys := scalarList(&approver.Keys, parsePublicKey)
	return anyOf(mapping(declareLogin(GitHub), declareLogin(GitLab), optional("keys", keys)), keys).then(func(node) {
		if len(approver.Keys)+len(approver.Logins) == 0 {
			n.failf("write {github: LOGIN} or {gitlab: USERNAME}, or "+publicKeyFix, "%s has no key and no login", n)
		}
		p.Approvers[n.key] = approver
	})
}

// parseLogin removes the "@" of a mention.
func parseLogin(text string) (string, error) {
	login := strings.TrimPrefix(text, "@")
	isInvalid := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
	}
	if login == "" || strings.ContainsFunc(login, isInvalid) {
		return "", finding.Errorf("invalid login %.60q", text).WithFix("write one person's login, not a team, display name or e-mail address")
	}
	return login, nil
}
