#!/usr/bin/env bash
# Usage: install.sh download|build
# Installs majordomus for the action, and sets the step's output "program". download sets nothing if
# RELEASE (OWNER/NAME@TAG) is not a published release, and fails if the checksum does not match.
set -euo pipefail

source_directory="$(dirname "${BASH_SOURCE[0]}")/.."
target_directory="$(mktemp -d "$RUNNER_TEMP/majordomus.XXXXXX")"

fail() {
	echo "::error title=majordomus::$1"
	exit 12
}

download_release() {
	local tag="${RELEASE#*@}" system architecture archive
	[[ "$tag" =~ ^v[0-9] ]] || exit 0
	case "$RUNNER_OS" in Linux) system=linux ;; macOS) system=darwin ;; Windows) system=windows ;; *) exit 0 ;; esac
	case "$RUNNER_ARCH" in X64) architecture=amd64 ;; ARM64) architecture=arm64 ;; *) exit 0 ;; esac
	archive="majordomus_${tag#v}_${system}_$architecture.tar.gz"
	[ "$system" != windows ] || archive="${archive%.tar.gz}.zip"
	cd "$target_directory"
	if ! gh release download "$tag" --repo "$GITHUB_SERVER_URL/${RELEASE%@*}" --pattern "$archive" --pattern checksums.txt || [ ! -f "$archive" ]; then
		echo "Cannot download $archive from the release $RELEASE, so majordomus is built from source."
		exit 0
	fi
	local checksum=(sha256sum)
	command -v sha256sum >/dev/null || checksum=(shasum -a 256)
	grep -qxF "$("${checksum[@]}" <"$archive" | cut -d ' ' -f 1)  $archive" checksums.txt || fail "$archive does not match checksums.txt of $RELEASE."
	if [ "$system" = windows ]; then unzip -q "$archive"; else tar -xzf "$archive"; fi
}

# A program built from the change itself could be modified to pass it.
is_part_of_change() {
	local commit
	[ "$(git -C "$source_directory" rev-parse --show-toplevel 2>/dev/null)" != "$(git rev-parse --show-toplevel)" ] || return 0
	commit="$(git -C "$source_directory" rev-parse HEAD 2>/dev/null)" || return 1
	[ "$commit" = "$(git rev-parse HEAD)" ] || [ "$commit" = "${PULL_REQUEST_HEAD:-}" ]
}

git rev-parse --git-dir >/dev/null || fail "There is no checkout to evaluate. Run actions/checkout first, and set the directory input to its path."
if is_part_of_change; then
	fail "This action is part of the change that it would evaluate. Use it from another repository, or from a second checkout of a released tag."
fi
if [ "$1" = download ]; then
	download_release
else
	CGO_ENABLED=0 GOWORK=off go build -C "$source_directory" -trimpath -buildvcs=false -o "$target_directory/" ./cmd/majordomus
fi
echo "program=$target_directory/majordomus" >>"$GITHUB_OUTPUT"
