// Package signing creates SSH signatures with a user's existing key, which may
// be in a file or in ssh-agent, and may be named by git's user.signingkey.
package signing

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"majordomus/internal/finding"
	"majordomus/policy"
)

const keyFix = "pass --key ~/.ssh/id_ed25519, or set git's user.signingkey to an SSH key"

// ErrNoKey is returned by [Open] if keyFile and gitSigningKey are both empty.
var ErrNoKey error = &finding.Error{Message: "no signing key is set", Fix: keyFix}

// Signer signs with one key. It needs no cleanup.
type Signer struct{ key ssh.Signer }

// Open loads the key named by keyFile, or else by gitSigningKey. Each may be the path of
// a private or public key, or a literal public key with an optional "key::" prefix.
//
// A public or encrypted key is looked up in ssh-agent before askPassphrase is
// called. askPassphrase is nil if there is no terminal.
func Open(keyFile, gitSigningKey string, getenv func(string) string, askPassphrase func() ([]byte, error)) (Signer, error) {
	name := cmp.Or(keyFile, strings.TrimSpace(gitSigningKey))
	if name == "" {
		return Signer{}, ErrNoKey
	}
	loader := keyLoader{getenv, askPassphrase}
	literal, hasPrefix := strings.CutPrefix(name, "key::")
	if publicKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(literal)); err == nil {
		key, err := loader.loadFromAgent(publicKey)
		return Signer{key}, err
	}
	if hasPrefix || strings.Contains(name, "PRIVATE KEY") {
		return Signer{}, finding.Errorf("the key is neither a file path nor an SSH public key").WithFix(keyFix)
	}
	key, err := loader.loadFromFile(expandHome(name, getenv))
	switch {
	case errors.Is(err, fs.ErrNotExist) && keyFile == "":
		return Signer{}, finding.Errorf("git's user.signingkey, %.80q, is not an SSH key", name).WithFix(keyFix)
	case errors.Is(err, fs.ErrNotExist):
		return Signer{}, &finding.Error{Path: name, Message: "no such key file", Fix: keyFix}
	case err != nil:
		return Signer{}, finding.WithLocation(err, name, 0)
	}
	return Signer{key}, nil
}

// Sign returns the armored SSHSIG signature of message.
func (s Signer) Sign(message []byte) (armored string, err error) {
	signature, err := sshsig.Sign(bytes.NewReader(message), s.key, sshsig.HashSHA512, policy.SignatureNamespace)
	if err != nil {
		return "", finding.Errorf("signing failed: %w", err).WithFix("confirm its use if ssh-agent asks, or pass another --key")
	}
	return string(sshsig.Armor(signature)), nil
}

// PublicKey returns the key in the format of the policy's approvers, such as "ssh-ed25519 AAAA…".
func (s Signer) PublicKey() string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(s.key.PublicKey())))
}

type keyLoader struct {
	getenv        func(string) string
	askPassphrase func() ([]byte, error)
}

func (l keyLoader) loadFromFile(path string) (ssh.Signer, error) {
	data, err := readKeyFile(path)
	if err != nil {
		return nil, err
	}
	publicKey, _, _, _, err := ssh.ParseAuthorizedKey(data)
	if err != nil {
		return l.loadPrivateKey(data, path)
	}
	key, agentErr := l.loadFromAgent(publicKey)
	privatePath, hasSuffix := strings.CutSuffix(path, ".pub")
	if agentErr == nil || !hasSuffix {
		return key, agentErr
	}
	// Like ssh-keygen, fall back to the private key next to the public one.
	if data, err = readKeyFile(privatePath); err != nil {
		return nil, agentErr
	}
	key, err = l.loadPrivateKey(data, privatePath)
	if err == nil && !hasPublicKey(key, publicKey) {
		return nil, agentErr
	}
	return key, err
}

func (l keyLoader) loadPrivateKey(data []byte, path string) (ssh.Signer, error) {
	key, err := ssh.ParsePrivateKey(data)
	if err == nil {
		return key, nil
	}
	sshAddFix := "load it with " + finding.FormatCommand("ssh-add", path)
	encrypted, ok := errors.AsType[*ssh.PassphraseMissingError](err)
	if !ok {
		return nil, finding.Errorf("cannot parse the file as an SSH key").
			WithFix("pass an OpenSSH key; for one on a security token, " + sshAddFix + " and pass its .pub file")
	}
	if encrypted.PublicKey != nil {
		if key, err := l.loadFromAgent(encrypted.PublicKey); err == nil {
			return key, nil
		}
	}
	if l.askPassphrase == nil {
		return nil, finding.Errorf("the key has a passphrase, but there is no terminal to prompt on").WithFix(sshAddFix)
	}
	passphrase, err := l.askPassphrase()
	if err != nil {
		return nil, finding.Errorf("cannot read the key's passphrase: %w", err).WithFix(sshAddFix)
	}
	defer clear(passphrase)
	if key, err = ssh.ParsePrivateKeyWithPassphrase(data, passphrase); err != nil {
		return nil, finding.Errorf("incorrect passphrase for the key").WithFix("try again, or " + sshAddFix)
	}
	return key, nil
}

// loadFromAgent returns a signer for publicKey, or an error if ssh-agent does not have the key.
func (l keyLoader) loadFromAgent(publicKey ssh.PublicKey) (ssh.Signer, error) {
	signer := agentSigner{l.getenv("SSH_AUTH_SOCK"), publicKey}
	if signer.socket == "" && runtime.GOOS == "windows" {
		signer.socket = `\\.\pipe\openssh-ssh-agent` // the default of OpenSSH for Windows
	}
	if err := signer.withKey(func(ssh.Signer) error { return nil }); err != nil {
		return nil, finding.Errorf("cannot sign with %s: %w", ssh.FingerprintSHA256(publicKey), err).
			WithFix("load the key with ssh-add, or pass its private file with --key")
	}
	return signer, nil
}

// agentSigner signs with a key in ssh-agent. It opens a connection for each signature.
type agentSigner struct {
	socket    string
	publicKey ssh.PublicKey
}

func (s agentSigner) withKey(callback func(ssh.Signer) error) error {
	connection, err := s.dialAgent()
	if err != nil {
		return errors.New("ssh-agent is not running")
	}
	defer connection.Close()
	keys, err := agent.NewClient(connection).Signers()
	if err != nil {
		return err
	}
	for _, key := range keys {
		if hasPublicKey(key, s.publicKey) {
			return callback(key)
		}
	}
	return errors.New("the key is not loaded in ssh-agent")
}

func (s agentSigner) dialAgent() (io.ReadWriteCloser, error) {
	if strings.HasPrefix(s.socket, `\\.\pipe\`) {
		return os.OpenFile(s.socket, os.O_RDWR, 0)
	}
	return net.Dial("unix", s.socket)
}

func (s agentSigner) PublicKey() ssh.PublicKey { return s.publicKey }

func (s agentSigner) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return s.SignWithAlgorithm(random, data, "")
}

// SignWithAlgorithm lets an RSA key sign with SHA-2, as SSHSIG requires.
func (s agentSigner) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (signature *ssh.Signature, err error) {
	err = s.withKey(func(key ssh.Signer) (err error) {
		if algorithmSigner, ok := key.(ssh.AlgorithmSigner); ok {
			signature, err = algorithmSigner.SignWithAlgorithm(random, data, algorithm)
		} else {
			signature, err = key.Sign(random, data)
		}
		return err
	})
	return signature, err
}

func readKeyFile(path string) ([]byte, error) {
	const maxBytes = 1 << 20 // far above the size of any RSA key
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key: %w", errors.Unwrap(err))
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxBytes))
}

func expandHome(path string, getenv func(string) string) string {
	home := cmp.Or(getenv("HOME"), getenv("USERPROFILE"))
	if rest, ok := strings.CutPrefix(filepath.ToSlash(path), "~/"); ok && home != "" {
		return filepath.Join(home, rest)
	}
	return path
}

func hasPublicKey(key ssh.Signer, publicKey ssh.PublicKey) bool {
	return bytes.Equal(key.PublicKey().Marshal(), publicKey.Marshal())
}
