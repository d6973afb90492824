package agenthook

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// jsonStyle is the line ending and indentation of a JSON file, which inserted values follow.
type jsonStyle struct{ newline, indent string }

func detectStyle(text []byte) jsonStyle {
	style := jsonStyle{newline: "\n", indent: "  "}
	if bytes.Contains(text, []byte("\r\n")) {
		style.newline = "\r\n"
	}
	for line := range strings.Lines(string(text)) {
		if rest := strings.TrimLeft(line, " \t"); rest != line && strings.HasPrefix(rest, `"`) {
			style.indent = strings.TrimSuffix(line, rest)
			break
		}
	}
	return style
}

// appendValue appends the JSON text on its own line to parent: an array, or an object under name.
func (style jsonStyle) appendValue(parent *hujson.Value, depth int, name, text string) {
	value, _ := hujson.Parse([]byte(text))
	trailing := getTrailingExtra(parent)
	// A comment before the closing bracket stays after the preceding value.
	comment := bytes.TrimRight(*trailing, " \t\r\n")
	leading := slices.Concat(comment, []byte(style.newline+strings.Repeat(style.indent, depth)))
	*trailing = (*trailing)[len(comment):]
	if siblings := listChildren(parent); len(siblings) == 0 {
		*trailing = hujson.Extra(style.newline + strings.Repeat(style.indent, depth-1))
	} else if siblings[len(siblings)-1].AfterExtra != nil {
		value.AfterExtra = hujson.Extra{} // The file uses trailing commas.
	}
	switch parent := parent.Value.(type) {
	case *hujson.Object:
		value.BeforeExtra = hujson.Extra(" ")
		parent.Members = append(parent.Members, hujson.ObjectMember{Name: hujson.Value{BeforeExtra: leading, Value: hujson.String(name)}, Value: value})
	case *hujson.Array:
		value.BeforeExtra = leading
		parent.Elements = append(parent.Elements, value)
	}
}

// removeChildren removes the values of an array or object that satisfy shouldRemove, keeps the
// comments before them, and reports whether it removed any. parent may be any value, or nil.
func removeChildren(parent *hujson.Value, shouldRemove func(*hujson.Value) bool) (removed bool) {
	for i := len(listChildren(parent)) - 1; i >= 0; i-- {
		child := *listChildren(parent)[i]
		isRemoved := shouldRemove(listChildren(parent)[i])
		if !isRemoved {
			continue
		}
		comment := bytes.TrimRight(*getLeadingExtra(parent, i), " \t\r\n")
		switch parent := parent.Value.(type) {
		case *hujson.Object:
			parent.Members = slices.Delete(parent.Members, i, i+1)
		case *hujson.Array:
			parent.Elements = slices.Delete(parent.Elements, i, i+1)
		}
		rest := listChildren(parent)
		next := getLeadingExtra(parent, i)
		if len(comment) > 0 && !bytes.Contains(*next, []byte("\n")) {
			comment = append(slices.Clip(comment), '\n')
		}
		*next = slices.Concat(comment, *next)
		removed = true
		if i == len(rest) && i > 0 && child.AfterExtra == nil {
			// hujson writes a trailing comma if the last value has an AfterExtra.
			*next = slices.Concat(rest[i-1].AfterExtra, *next)
			rest[i-1].AfterExtra = nil
		}
	}
	return removed
}

// listChildren returns the values of an array or object, and nil for any other value.
func listChildren(parent *hujson.Value) (values []*hujson.Value) {
	if parent == nil {
		return nil
	}
	switch parent := parent.Value.(type) {
	case *hujson.Object:
		for i := range parent.Members {
			values = append(values, &parent.Members[i].Value)
		}
	case *hujson.Array:
		for i := range parent.Elements {
			values = append(values, &parent.Elements[i])
		}
	}
	return values
}

// getLeadingExtra returns the whitespace and comments before child i, or before the closing bracket if i is the number of children.
func getLeadingExtra(parent *hujson.Value, i int) *hujson.Extra {
	if i == len(listChildren(parent)) {
		return getTrailingExtra(parent)
	}
	if object, isObject := parent.Value.(*hujson.Object); isObject {
		return &object.Members[i].Name.BeforeExtra
	}
	return &listChildren(parent)[i].BeforeExtra
}

func getTrailingExtra(parent *hujson.Value) *hujson.Extra {
	if object, isObject := parent.Value.(*hujson.Object); isObject {
		return &object.AfterExtra
	}
	return &parent.Value.(*hujson.Array).AfterExtra
}
