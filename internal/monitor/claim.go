package monitor

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"majordomus/internal/state"
)

// claimTTL exceeds the timeout of a hook, so that a claim outlives the wait of an agent that runs its hooks in sequence.
const claimTTL = 2 * time.Minute

// ClaimEvent returns false if the other of the user's and the project's hook has claimed the event input. The settings do not
// show which hooks an agent calls: it skips a project's hooks when it starts in a subdirectory, or until the user
// trusts them. If a claim cannot be written, both hooks handle the event.
func ClaimEvent(stateDir string, input []byte, isUserLevel bool) bool {
	dir := filepath.Join(stateDir, "agents", "claims")
	digest := sha256.Sum256(input)
	path := filepath.Join(dir, hex.EncodeToString(digest[:12]))
	owner := strconv.FormatBool(isUserLevel)
	_ = os.MkdirAll(dir, state.DirMode)
	if digest[0] < 8 { // about one event in 32
		pruneClaims(dir)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, state.FileMode)
	if err == nil {
		_, writeErr := file.WriteString(owner)
		if errors.Join(writeErr, file.Close()) != nil {
			_ = os.Remove(path)
		}
	}
	if !errors.Is(err, fs.ErrExist) {
		return true
	}
	// An empty claim is still being written by the other hook.
	previousOwner, err := os.ReadFile(path)
	if err != nil || string(previousOwner) == owner {
		return true
	}
	isExpired := isClaimExpired(path)
	return os.Remove(path) != nil || isExpired
}

func isClaimExpired(path string) bool {
	info, err := os.Stat(path)
	return err != nil || time.Since(info.ModTime()) > claimTTL
}

// pruneClaims deletes the claims that no second hook removed.
func pruneClaims(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); isClaimExpired(path) {
			_ = os.Remove(path)
		}
	}
}
