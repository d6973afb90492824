package policy

import (
	"bytes"
	"regexp"
	"slices"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// packsVersion is the policy version that declares a ledger with packs. It has the same keys as version 1.
// A program that cannot read packs rejects it, and so never reports a total without them.
const packsVersion = "2"

// checkVersion rejects a version that is not one of supported. It runs before the check for unknown keys.
func checkVersion(n node, supported []string) {
	version := "1"
	scalar(&version, parseText).decode(n)
	if !slices.ContainsFunc(supported, func(other string) bool { return isSameVersion(version, other) }) {
		n.failf("upgrade majordomus, or write version: 1", "unsupported version %.20q", version)
	}
}

func isSameVersion(text, version string) bool { return text == version || text == version+".0" }

// IsAllowingPacks reports whether the policy file in data has the version that declares packs.
func IsAllowingPacks(data []byte) (bool, error) {
	document, err := parse.YAML(data)
	if err != nil {
		return false, err
	}
	_, value := parse.FindField(document, "version")
	return value != nil && isSameVersion(parse.TrimCurlyQuotes(value.Value), packsVersion), nil
}

// AllowPacks returns the policy file in data, which may be empty, with the version that declares packs and no other change.
func AllowPacks(data []byte) ([]byte, error) {
	if isAllowed, err := IsAllowingPacks(data); isAllowed || err != nil {
		return data, err
	}
	versionKey := regexp.MustCompile(`(?mi)^(\x{FEFF}?["']?version["']?[ \t]*:[ \t]*["']?)1(\.0)?`)
	edited := versionKey.ReplaceAll(data, []byte("${1}"+packsVersion))
	if bytes.Equal(edited, data) {
		lineEnding := "\n"
		if bytes.Contains(data, []byte("\r\n")) {
			lineEnding = "\r\n"
		}
		if len(data) > 0 && !bytes.HasSuffix(data, []byte("\n")) {
			edited = append(edited, lineEnding...)
		}
		edited = append(edited, "version: "+packsVersion+lineEnding...)
	}
	if isAllowed, _ := IsAllowingPacks(edited); !isAllowed {
		return nil, &finding.Error{Path: Path, Message: "cannot set the version in this file", Fix: "write version: 2 in it, and run the command again"}
	}
	return edited, nil
}
