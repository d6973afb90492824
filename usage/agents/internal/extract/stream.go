package extract

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"io/fs"
	"strconv"

	"majordomus/internal/parse"
	"majordomus/usage"
)

// DecodeStream is [Decode] for a document of any size: it does not retain the members that target lacks.
func DecodeStream(content io.Reader, target any) error {
	// JavaScript programs write unpaired surrogates when they truncate a string.
	err := json.UnmarshalRead(parse.NewTextReader(content), target, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if _, isSyntactic := errors.AsType[*jsontext.SyntacticError](err); isSyntactic || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrInvalidJSON
	}
	if _, isSemantic := errors.AsType[*json.SemanticError](err); isSemantic {
		return ErrUnknownSchema
	}
	return err
}

// DecodeAuxiliaryFile decodes the JSON file at path, which accompanies log, into target. A missing file leaves target unchanged.
func DecodeAuxiliaryFile(log usage.Log, path string, target any) error {
	file, err := log.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	return DecodeStream(file, target)
}

// PromptCounts are token counts whose InputTokens includes the cache reads and writes.
type PromptCounts struct {
	InputTokens      *int64 `json:"inputTokens"`
	CacheReadTokens  int64  `json:"cacheReadTokens"`
	CacheWriteTokens int64  `json:"cacheWriteTokens"`
	OutputTokens     *int64 `json:"outputTokens"`
}

// HasUnknownMember is [HasUnknownCount] for the object's own members, without those of nested objects.
func HasUnknownMember(text []byte, isUnknown func(name []byte) bool) bool {
	if !HasUnknownCount(text, isUnknown) {
		return false
	}
	var members map[string]jsontext.Value
	if json.UnmarshalDecode(jsontext.NewDecoder(bytes.NewReader(text)), &members) != nil {
		return true
	}
	for name, value := range members {
		if count, err := strconv.ParseFloat(string(value), 64); err == nil && count > 0 && isUnknown([]byte(name)) {
			return true
		}
	}
	return false
}

// IsUnknownPromptCount reports whether name is that of a token count which [PromptCounts] does not include.
func IsUnknownPromptCount(name []byte) bool {
	switch string(name) {
	case "inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens", "reasoningTokens", "totalTokens":
		return false
	}
	return bytes.HasSuffix(name, []byte("Tokens")) && !bytes.HasPrefix(name, []byte("max"))
}

// ToTokens returns the disjoint counts. InputTokens and OutputTokens are required.
func (c PromptCounts) ToTokens() (usage.Tokens, error) {
	if c.InputTokens == nil || c.OutputTokens == nil {
		return usage.Tokens{}, ErrUnknownSchema
	}
	return SplitPrompt(*c.InputTokens, c.CacheReadTokens, c.CacheWriteTokens, *c.OutputTokens)
}
