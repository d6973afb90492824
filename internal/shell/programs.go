package shell

import (
	"path"
	"slices"
	"strings"
)

// Sets of programs and subcommands, for [isOneOf].
const (
	databaseClients = "psql mysql mariadb sqlite3 duckdb sqlcmd cqlsh clickhouse-client redis-cli valkey-cli mongo mongosh"
	// nonDestructivePrograms take patterns, text and file names, never subcommands.
	nonDestructivePrograms = "echo printf grep egrep fgrep rg ag ack cat less head tail ls tree stat file wc sort uniq cut tr diff cmp " +
		"test [ sed awk jq yq man which type cd pushd mkdir touch cp mv ln tee true false pytest jest vitest mocha rspec " +
		"unittest chmod gofmt shellcheck shfmt eslint prettier ruff mypy"
	deletePrograms = "rm rmdir unlink shred srm rimraf wipefs mkfs del erase rd remove-item dropdb dropuser truncate"
	sendPrograms   = "sendmail mail mailx mutt msmtp scp sftp"
	// runnerPrograms run a command that begins somewhere in their arguments.
	runnerPrograms = "docker podman nerdctl docker-compose kubectl oc uv poetry pipenv bundle pnpm npm yarn conda mise nix"

	// deleteVerbs and publishVerbs are destructive as a subcommand of any program.
	deleteVerbs  = "rm rmi rb delete drop purge truncate destroy prune"
	publishVerbs = "publish unpublish upload send push"
	// safeSubcommands take names of tests, packages and files.
	safeSubcommands = "test build vet lint fmt check doc help search list show get describe logs install add can-i"
)

const sendsToThirdParty = ", which sends to a third party"

// classifyProgram describes the destructive operation of a program that is not a wrapper,
// or returns "" if it has none. isKnown is false if that depends on a subcommand.
func classifyProgram(program string, arguments []string) (operation string, isKnown bool) {
	switch {
	case isOneOf(program, nonDestructivePrograms) || len(arguments) == 1 && hasFlag(arguments, "--help --version"):
		return "", true
	case isOneOf(program, deletePrograms) || isOneOf(program, deleteVerbs) || strings.HasPrefix(program, "mkfs."):
		return program, true
	case isOneOf(program, sendPrograms):
		return program + sendsToThirdParty, true
	case isOneOf(program, databaseClients):
		return classifyDatabaseCommand(program, arguments), true
	case isOneOf(program, "curl wget http https"):
		if isWriteRequest(program, arguments) && !isLocalRequest(arguments) {
			return program + sendsToThirdParty, true
		}
		return "", true
	case program == "git":
		return classifyGitCommand(arguments), true
	case program == "dd" && hasFlag(arguments, "of") && !slices.Contains(arguments, "of=/dev/null"):
		return "dd of=", true
	case program == "rsync" && hasWordWithPrefix(arguments, "--del"):
		return "rsync --delete", true
	case program == "gh" && strings.HasPrefix(strings.Join(arguments, " "), "release create"):
		return "gh release create", true
	case program == "gh" && getFirst(arguments) == "api" && findWriteMethod(arguments) == "DELETE":
		return "gh api DELETE", true
	case findDestructiveVerb(path.Base(strings.TrimSuffix(program, path.Ext(program)))) != "" && !isDryRun(arguments):
		return program, true
	}
	return "", false
}

// findDestructiveVerb returns the destructive verb that word is or contains, as in db:drop, or "".
func findDestructiveVerb(word string) string {
	if strings.ContainsAny(word, "/=") || strings.HasPrefix(word, "test:") {
		return ""
	}
	for part := range strings.SplitSeq(word, ":") {
		if isOneOf(part, deleteVerbs) || isOneOf(part, publishVerbs) {
			return part
		}
	}
	return ""
}

func isDryRun(arguments []string) bool {
	return hasOneOf(arguments, "--dry-run --dryrun --dry-run=client --dry-run=server --dry-run=true")
}

// classifyGitCommand describes the destructive operation in git's arguments, or returns "".
func classifyGitCommand(arguments []string) string {
	_, arguments = cutGitOptions(arguments)
	if len(arguments) == 0 || isDryRun(arguments) {
		return ""
	}
	command := arguments[0]
	rest := arguments[1:]
	switch {
	case command == "push" && (hasFlag(rest, "--force --force-with-lease --mirror") || hasShortFlag(rest, 'f') || hasWordWithPrefix(rest, "+")):
		return "a forced push"
	case command == "push" && (hasFlag(rest, "--delete --prune") || hasShortFlag(rest, 'd') || hasWordWithPrefix(rest, ":")):
		return "git push --delete"
	case command == "reset" && hasFlag(rest, "--hard"):
		return "a hard reset"
	case command == "clean" && !hasShortFlag(rest, 'n'), isOneOf(command, "rm filter-branch filter-repo send-email"):
		return "git " + command
	case isOneOf(command, "branch tag") && hasFlag(rest, "-d -D --delete"):
		return "git " + command + " --delete"
	case isOneOf(command, "stash reflog") && isOneOf(getFirst(rest), "drop clear delete expire"):
		return "git " + command + " " + rest[0]
	}
	return ""
}

// classifyDatabaseCommand describes the first destructive statement in the
// arguments of a database client, or returns "".
func classifyDatabaseCommand(client string, arguments []string) string {
	for _, argument := range arguments {
		if flag, value, ok := strings.Cut(argument, "="); ok && strings.HasPrefix(flag, "--") {
			argument = value
		}
		for statement := range strings.SplitSeq(strings.ToLower(argument), ";") {
			words := strings.Fields(statement)
			switch {
			case isOneOf(getFirst(words), "drop delete truncate purge del flushall flushdb"):
				return strings.ToUpper(words[0]) + " in " + client
			case getFirst(words) == "alter" && slices.Contains(words, "drop") || strings.Contains(statement, ".drop"):
				return "DROP in " + client
			case strings.Contains(statement, ".deletemany(") || strings.Contains(statement, ".deleteone("):
				return "DELETE in " + client
			}
		}
	}
	return ""
}

// isLocalRequest reports whether the arguments of an HTTP client name only the local
// host. Such requests are used to test services and reach no third party.
func isLocalRequest(arguments []string) bool {
	isLocal := false
	for _, word := range listOperands(arguments) {
		_, address, hasScheme := strings.Cut(word, "://")
		if !hasScheme {
			address = word
		}
		host, _, _ := strings.Cut(strings.Replace(address, "[::1]", "localhost", 1), "/")
		host, _, _ = strings.Cut(host, ":")
		if isOneOf(host, "localhost 127.0.0.1 0.0.0.0") {
			isLocal = true
		} else if strings.HasPrefix(word, "http://") || strings.HasPrefix(word, "https://") {
			return false
		}
	}
	return isLocal
}

// isWriteRequest reports whether an HTTP client uses a writing method or sends a body.
func isWriteRequest(client string, arguments []string) bool {
	const bodyFlags = "--data --data-binary --data-raw --data-urlencode --json --form --upload-file --post-data --post-file"
	hasBody := hasFlag(arguments, bodyFlags) || client == "curl" && slices.ContainsFunc(arguments, func(word string) bool {
		letters := strings.TrimLeft(strings.TrimPrefix(word, "-"), "sSLfkiv")
		return isFlag(word) && strings.IndexAny(letters, "dFT") == 0
	})
	return findWriteMethod(arguments) != "" || hasBody && !hasFlag(arguments, "-G --get")
}

// findWriteMethod returns POST, PUT, PATCH or DELETE if arguments names it, or "".
func findWriteMethod(arguments []string) string {
	for _, word := range arguments {
		for _, flag := range []string{"-X", "--request=", "--method="} {
			word = strings.TrimPrefix(word, flag)
		}
		if method := strings.ToUpper(word); isOneOf(method, "POST PUT PATCH DELETE") {
			return method
		}
	}
	return ""
}
