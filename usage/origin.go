package usage

import (
	"cmp"
	"encoding/hex"
	"strings"
)

// Origin says where a row or an event was recorded. Older ledgers have none.
type Origin struct {
	// Use identifies one use of a branch task's name, from the branch's creation until it is merged or deleted.
	Use string `json:"use,omitempty"`
	// Author is the [HashAuthor] of the clone that recorded it.
	Author string `json:"author,omitempty"`
	// Carried is true if a change that it does not belong to brought it into the ledger.
	Carried bool `json:"carried,omitempty"`
}

// HashAuthor returns the digest by which the ledger refers to an email address, or "" for "".
func HashAuthor(email string) string {
	if email == "" {
		return ""
	}
	key := NewKey("author", strings.ToLower(strings.TrimSpace(email)))
	return hex.EncodeToString(key[:6])
}

// Merge combines the origins of two copies. One that is not carried takes precedence.
func (o Origin) Merge(other Origin) Origin {
	if o.Carried && !other.Carried {
		o, other = other, o
	}
	return Origin{Use: cmp.Or(o.Use, other.Use), Author: cmp.Or(o.Author, other.Author), Carried: o.Carried}
}
