package extract

import "bytes"

// ErrUnknownCount reports a token count that the parser cannot classify. The request's other counts are still recorded.
const ErrUnknownCount Error = "a token count in an unknown field"

// HasUnknownCount reports whether the JSON object at the start of text has, at any depth, a positive number
// whose name isUnknown accepts. It skips objects named "*_details", which only break down other counts.
func HasUnknownCount(text []byte, isUnknown func(name []byte) bool) bool {
	var name []byte
	depth := 0
	detailsDepth := 0
	for i := 0; i < len(text); i++ {
		switch char := text[i]; {
		case char == '"':
			name = cutString(text[i+1:])
			i += len(name) + 1
		case char == '{':
			depth++
			if detailsDepth == 0 && bytes.HasSuffix(name, []byte("_details")) {
				detailsDepth = depth
			}
		case depth == 0 && char > ' ', char == '}' && depth == 1:
			return false
		case char == '}':
			if depth == detailsDepth {
				detailsDepth = 0
			}
			depth--
		case char == ',':
			name = nil
		case char >= '1' && char <= '9' && name != nil:
			if detailsDepth == 0 && isUnknown(name) {
				return true
			}
			name = nil
		}
	}
	return false
}

// cutString returns text, which starts inside a JSON string, up to the closing quotation mark.
func cutString(text []byte) []byte {
	if end := bytes.IndexByte(text, '"'); end == 0 || end > 0 && text[end-1] != '\\' {
		return text[:end]
	}
	end := 0
	for ; end < len(text) && text[end] != '"'; end++ {
		if text[end] == '\\' {
			end++
		}
	}
	return text[:min(end, len(text))]
}

// FindLastObject returns text from the last object that follows marker, or nil if there is none. It searches
// windows from the end of text with [bytes.IndexByte], which is vectorized, unlike [bytes.LastIndex].
func FindLastObject(text []byte, marker string) (object []byte) {
	const windowBytes = 512
	for end := len(text); end > 0 && object == nil; end -= windowBytes {
		for i := max(end-windowBytes, 0); i < end; i++ {
			offset := bytes.IndexByte(text[i:end], '{')
			if offset < 0 {
				break
			}
			i += offset
			if bytes.HasSuffix(bytes.TrimSpace(text[:i]), []byte(marker)) {
				object = text[i:]
			}
		}
	}
	return object
}

// IsTokenName reports whether a field's name mentions tokens.
func IsTokenName(name []byte) bool { return bytes.Contains(name, []byte("oken")) }
