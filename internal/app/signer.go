package app

import (
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"majordomus/internal/finding"
	"majordomus/internal/signing"
	"majordomus/policy"
)

// openNamedSigner opens the key in keyFile. It returns nil if keyFile is empty.
func openNamedSigner(repo *Repo, keyFile string) (*signing.Signer, error) {
	if keyFile == "" {
		return nil, nil
	}
	signer, err := signing.Open(keyFile, "", repo.Env.Getenv, repo.Env.Passphrase)
	return &signer, err
}

// notApproverError reports a valid key that belongs to no approver.
type notApproverError struct{ cause *finding.Error }

func (e notApproverError) Error() string { return e.cause.Error() }

// findApproverKey returns the key to sign with and its approver's name. Without keyFile, it tries git's signing key
// and then the approvers' keys in ssh-agent. The signer is nil if none is found and basePolicy does not require one.
func findApproverKey(repo *Repo, basePolicy *policy.Policy, keyFile string) (_ *signing.Signer, approver string, err error) {
	if keyFile == "" && !basePolicy.HasSigners() {
		return nil, "", nil
	}
	var gitKey string
	if keyFile == "" {
		gitKey, err = repo.Repository.ReadConfig("user.signingkey")
		if err != nil {
			return nil, "", err
		}
	}
	signer, err := signing.Open(keyFile, gitKey, repo.Env.Getenv, repo.Env.Passphrase)
	if err == nil && !basePolicy.HasSigners() {
		return &signer, "", nil
	}
	names := basePolicy.ListSigners()
	var keys, owners []string
	for _, name := range names {
		for _, key := range basePolicy.Approvers[name].Keys {
			keys = append(keys, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))))
			owners = append(owners, name)
		}
	}
	if err == nil {
		if i := slices.Index(keys, signer.PublicKey()); i >= 0 {
			return &signer, owners[i], nil
		}
		err = notApproverError{finding.Errorf("the key does not belong to an approver in the base's policy, so nothing was signed").
			WithFix("have an approver (" + strings.Join(names, ", ") + ") approve it with --key FILE")}
	}
	if keyFile != "" {
		return nil, "", err
	}
	for i, key := range keys {
		agentSigner, err := signing.Open(key, "", repo.Env.Getenv, repo.Env.Passphrase)
		if err == nil {
			return &agentSigner, owners[i], nil
		}
	}
	if basePolicy.IsReviewed {
		return nil, "", nil
	}
	return nil, "", err
}
