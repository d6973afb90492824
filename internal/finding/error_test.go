package finding_test

import (
	"errors"
	"io/fs"
	"testing"

	"majordomus/internal/finding"
)

func TestErrorf_WrapsOperandOfW(t *testing.T) {
	err := finding.WithLocation(finding.Errorf("cannot read: %w", fs.ErrPermission).WithFix("chmod"), "a.yaml", 3)
	if !errors.Is(err, fs.ErrPermission) {
		t.Errorf("%v does not wrap fs.ErrPermission", err)
	}
	if expected := "a.yaml:3: cannot read: permission denied"; err.Error() != expected {
		t.Errorf("message is %q, expected %q", err, expected)
	}
	if cause := finding.Errorf("cannot read: %v", fs.ErrPermission).Unwrap(); cause != nil {
		t.Errorf("cause is %v without a %%w verb, expected nil", cause)
	}
}

func TestErrorf_OutermostErrorIsReported(t *testing.T) {
	outer := finding.Errorf("outer: %w", finding.Errorf("inner").WithFix("inner fix")).WithFix("outer fix")
	if actual := finding.WithLocation(outer, "", 0).Fix; actual != "outer fix" {
		t.Errorf("fix is %q, expected the outer error's", actual)
	}
}

func TestWithLocation_WrapsPlainError(t *testing.T) {
	if err := finding.WithLocation(fs.ErrPermission, "a.yaml", 3); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("%v does not wrap fs.ErrPermission", err)
	}
}
