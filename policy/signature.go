package policy

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// SignatureNamespace is the SSH signature namespace. It prevents the reuse of signatures made for other purposes.
const SignatureNamespace = "majordomus"

const (
	signatureKey = "signature:"
	armorBegin   = "-----BEGIN SSH SIGNATURE-----"
	armorEnd     = "-----END SSH SIGNATURE-----"
)

// FindSigner returns the approver whose key made the armored SSH signature of message.
// If several approvers have that key, it returns the first by name.
func (p *Policy) FindSigner(message []byte, armored string) (approver string, ok bool) {
	signature, err := sshsig.Unarmor([]byte(armored))
	if err != nil {
		return "", false
	}
	for _, name := range p.ListSigners() {
		for _, key := range p.Approvers[name].Keys {
			if sshsig.Verify(bytes.NewReader(message), signature, key, signature.HashAlgorithm, SignatureNamespace) == nil {
				return name, true
			}
		}
	}
	return "", false
}

// IsSignatureValid reports whether armored is a signature of message by any key.
func IsSignatureValid(message []byte, armored string) bool {
	signature, err := sshsig.Unarmor([]byte(armored))
	return err == nil && sshsig.Verify(bytes.NewReader(message), signature, signature.PublicKey, signature.HashAlgorithm, SignatureNamespace) == nil
}

// GetSignedContent returns the part of the exemption file that a signature covers, and
// the signature. armored is empty if the file is not signed.
func (e *Exemption) GetSignedContent() (message []byte, armored string) { return e.message, e.armored }

// FindSignedContent is like [Exemption.GetSignedContent], but if a formatter has changed only the white space
// and quotes of a signed file, it returns the text that majordomus wrote for the same values.
func (e *Exemption) FindSignedContent() (message []byte, armored string) {
	if e.armored == "" || IsSignatureValid(e.message, e.armored) {
		return e.message, e.armored
	}
	layoutRemover := strings.NewReplacer(" ", "", "\n", "", `"`, "", "'", "", `\`, "")
	for _, style := range []layout{formatterLayout, firstLayout} {
		original := e.encode(style)
		if layoutRemover.Replace(string(original)) == layoutRemover.Replace(string(e.message)) && IsSignatureValid(original, e.armored) {
			return original, e.armored
		}
	}
	return e.message, e.armored
}

// SignExemption returns the exemption file with a new signature as its last key, replacing any existing one.
func SignExemption(file []byte, sign func(message []byte) (armored string, err error)) ([]byte, error) {
	message, _, err := splitSignature(file)
	if err != nil {
		return nil, err
	}
	if !bytes.HasSuffix(message, []byte("\n")) {
		message = append(message, '\n')
	}
	armored, err := sign(message)
	if err != nil {
		return nil, err
	}
	signed := slices.Concat(message, []byte(signatureKey+" |\n"))
	for line := range strings.Lines(strings.TrimSpace(armored) + "\n") {
		signed = append(signed, "  "+line...)
	}
	if _, err := parse.YAML(signed); err != nil {
		return nil, finding.Errorf("a signature cannot be appended to this file").
			WithFix("write one key per line, with no indentation, braces or --- around them")
	}
	return signed, nil
}

// splitSignature splits file at the first line that starts with signatureKey. It converts
// line endings to LF, because git may have changed them. Only the armored signature may
// follow the key, so that no unsigned text can be decoded as content.
func splitSignature(file []byte) (message []byte, armored string, err error) {
	if len(file) > parse.MaxYAMLBytes {
		return nil, "", finding.Errorf("the file is larger than 4 MiB").WithFix("record several smaller exemptions")
	}
	file, err = parse.DecodeText(file)
	if err != nil {
		return nil, "", finding.Errorf("the file is not text").WithFix("save it as UTF-8")
	}
	content := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(file))
	keyOffset := strings.Index("\n"+content, "\n"+signatureKey)
	if keyOffset < 0 {
		return []byte(content), "", nil
	}
	lines := strings.Split(strings.TrimRight(content[keyOffset:], " \n"), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
		if !isValidSignatureLine(line, i, len(lines)-1) {
			return nil, "", &finding.Error{
				Line:    strings.Count(content[:keyOffset], "\n") + 1 + i,
				Message: "the file must end with the signature block",
				Fix:     "remove the signature and everything after it, then sign again with majordomus approve",
			}
		}
	}
	return []byte(content[:keyOffset]), strings.Join(lines[1:], "\n") + "\n", nil
}

// isValidSignatureLine reports whether line is valid at index in a signature block that ends at lastIndex.
func isValidSignatureLine(line string, index, lastIndex int) bool {
	const base64Alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
	content := strings.Trim(line, " ")
	switch {
	case index == 0:
		return lastIndex > 1 && (content == signatureKey+" |" || content == signatureKey+" |-")
	case !strings.HasPrefix(line, " "):
		return false
	case index == 1:
		return content == armorBegin
	case content == armorEnd:
		return index == lastIndex
	default:
		return index < lastIndex && strings.Trim(content, base64Alphabet) == ""
	}
}

const publicKeyFix = "paste the one line of a .pub file, such as ssh-ed25519 AAAA…; put several keys in a list"

// parsePublicKey never includes line in its error, because line may be a private key.
func parsePublicKey(line string) (ssh.PublicKey, error) {
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil || len(options) > 0 || strings.Contains(line, "\n") || strings.Count(line, " AAAA") > 1 {
		return nil, finding.Errorf("expected exactly one SSH public key").WithFix(publicKeyFix)
	}
	return key, nil
}
