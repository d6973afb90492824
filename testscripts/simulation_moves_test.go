package testscripts

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

// move is one step of ordinary work. Between moves, a main worktree is on main or on an open branch that its clone owns.
type move struct {
	name string
	// weight is the move's relative frequency.
	weight int
	// isPossible is nil if the move has no precondition.
	isPossible func(*worktree) bool
	run        func(*worktree)
}

func listMoves() []move {
	return []move{
		{"log a request", 8, nil, func(w *worktree) { w.logRandomRequest() }},
		{"end the session", 2, nil, func(w *worktree) { w.session = nil }},
		{"ask a question on main", 2, nil, (*worktree).askQuestion},
		{"work before branching", 2, nil, (*worktree).workBeforeBranching},
		{"move work by a stash", 1, func(w *worktree) bool { return w.hasHooks }, (*worktree).moveWorkByStash},
		{"import on main without committing", 1, func(w *worktree) bool { return w.hasHooks || !w.hasRevert }, (*worktree).importOnMain},
		{"start a branch", 3, nil, (*worktree).startBranch},
		{"replace a branch that has no commit", 3, (*worktree).isOnEmptyBranch, (*worktree).replaceEmptyBranch},
		{"stack a branch", 2, (*worktree).isOnBranch, (*worktree).stackBranch},
		{"resume a branch", 4, func(w *worktree) bool { return len(w.findParkedBranches()) > 0 }, (*worktree).resumeBranch},
		{"abandon the branch", 2, (*worktree).canAbandonBranch, (*worktree).abandonBranch},
		{"contribute to another clone's branch", 3, func(w *worktree) bool { return len(w.findForeignBranches()) > 0 }, (*worktree).contributeCommit},
		{"run a sub-agent in a worktree", 2, nil, (*worktree).runSubagent},
		{"run an agent in a worktree", 2, nil, (*worktree).runAgentInWorktree},
		{"move a session to a worktree", 1, nil, (*worktree).moveSessionToWorktree},
		{"commit", 2, (*worktree).isOnBranch, func(w *worktree) { w.commitWork() }},
		{"push a draft", 2, (*worktree).isOnBranch, (*worktree).publishBranch},
		{"push without an import", 3, func(w *worktree) bool { return !w.hasHooks && w.isOnBranch() }, (*worktree).pushWithoutImport},
		{"amend", 1, (*worktree).canRewriteHistory, func(w *worktree) { w.commitWork("--amend") }},
		{"rebase on main", 1, (*worktree).canRewriteHistory, func(w *worktree) { w.updateFromMain("rebase") }},
		{"merge main", 1, (*worktree).canRewriteHistory, func(w *worktree) { w.updateFromMain("merge", "--no-edit") }},
		{"squash the branch", 1, (*worktree).canRewriteHistory, (*worktree).squashBranch},
		{"discard a commit", 1, (*worktree).canRewriteHistory, (*worktree).discardCommit},
		{"delete imported segments", 1, nil, (*worktree).deleteImportedSegments},
		{"cherry-pick", 1, func(w *worktree) bool { return w.isOnBranch() && len(w.findTicketWorktrees()) > 0 }, (*worktree).cherryPick},
		{"compact the ledger", 2, nil, (*worktree).compactLedger},
		{"merge two overlapping compactions", 1, nil, (*worktree).mergeOverlappingCompactions},
		{"submit a pull request", 10, (*worktree).isOnBranch, (*worktree).submitPullRequest},
		{"revert the last merge", 1, func(w *worktree) bool { return w.lastMerged != nil }, func(w *worktree) { w.revertLastMerge() }},
	}
}

func (w *worktree) runRandomMove() {
	var candidates []move
	for _, candidate := range listMoves() {
		if candidate.isPossible == nil || candidate.isPossible(w) {
			candidates = append(candidates, slices.Repeat([]move{candidate}, candidate.weight)...)
		}
	}
	selected := pickRandom(w.random, candidates)
	w.trace = append(w.trace, w.name+": "+selected.name)
	selected.run(w)
}

func (w *worktree) isOnBranch() bool { return w.branch != nil }

func (w *worktree) isOnEmptyBranch() bool {
	return w.isOnBranch() && !w.branch.hasCommit && !w.branch.task.isTicket && w.branch.parent == nil
}

func (w *worktree) canRewriteHistory() bool {
	return w.isOnBranch() && w.branch.hasCommit && !w.branch.isShared && !w.branch.isStacked()
}

func (w *worktree) canAbandonBranch() bool {
	return w.isOnBranch() && len(w.findOpenBranches(func(b *modelBranch) bool { return b.parent == w.branch })) == 0
}

// findParkedBranches returns the clone's open branches that are not checked out.
func (w *worktree) findParkedBranches() []*modelBranch {
	return w.findOpenBranches(func(b *modelBranch) bool { return b.owner == w.clone && b != w.branch })
}

// findForeignBranches returns the open branches that other clones have pushed.
func (w *worktree) findForeignBranches() []*modelBranch {
	return w.findOpenBranches(func(b *modelBranch) bool { return b.owner != w.clone && b.isPushed })
}

// findTicketWorktrees returns the other clones' main worktrees that are on a ticket's branch.
func (w *worktree) findTicketWorktrees() []*worktree {
	return slices.DeleteFunc(slices.Clone(w.worktrees), func(other *worktree) bool {
		return other == w || !other.isOnBranch() || !other.branch.task.isTicket
	})
}

// addBranch adds a branch to the model. Its task is the ticket ticketName, or the branch itself if that is empty.
func (w *worktree) addBranch(name, ticketName string) *modelBranch {
	task := &modelTask{name: name, maxTokens: simulatedMaxTokens}
	if ticketName != "" {
		if w.tickets[ticketName] == nil {
			w.tickets[ticketName] = &modelTask{name: ticketName, isTicket: true, maxTokens: simulatedMaxTokens}
		}
		task = w.tickets[ticketName]
	}
	branch := &modelBranch{name: name, task: task, owner: w.clone}
	w.branches = append(w.branches, branch)
	w.localBranches[name] = branch
	return branch
}

// addRandomBranch adds a branch that names a ticket, reuses the name of a closed branch, or has a new name.
func (w *worktree) addRandomBranch() *modelBranch {
	if w.isOneIn(3) {
		ticketName := fmt.Sprint("T-", len(w.branches)/8)
		return w.addBranch(w.generateName("topic")+"-"+ticketName, ticketName)
	}
	name := pickRandom(w.random, []string{"fix", "cleanup"})
	if w.localBranches[name] != nil || len(w.findOpenBranches(func(b *modelBranch) bool { return b.name == name })) > 0 {
		name = w.generateName("topic")
	}
	return w.addBranch(name, "")
}

func (w *worktree) deleteLocalBranch(name string) {
	w.runGit("branch", "-q", "-D", name)
	delete(w.localBranches, name)
}

// createBranch switches to the new branch, which starts at startPoint.
func (w *worktree) createBranch(branch *modelBranch, startPoint string) {
	w.runGit("switch", "-q", "--no-track", "-c", branch.name, startPoint)
	w.recordSwitch(branch, w.now)
}

func (w *worktree) switchToBranch(branch *modelBranch) {
	w.runGit("switch", "-q", branch.name)
	w.localBranches[branch.name] = branch
	w.recordSwitch(branch, w.now)
}

// ensureCommit commits if the current branch has no commit yet.
func (w *worktree) ensureCommit() {
	if w.isOnBranch() && !w.branch.hasCommit {
		w.commitWork()
	}
}

// switchToMain switches to main and updates it.
func (w *worktree) switchToMain() {
	if w.isOnBranch() {
		w.ensureCommit()
		w.runGit("switch", "-q", "main")
		w.recordSwitch(nil, w.now)
	}
	w.runGit("pull", "-q", "--prune", "--ff-only")
}

// askQuestion runs a short session on main, which is sometimes followed by a pause that exceeds the grace period.
func (w *worktree) askQuestion() {
	w.switchToMain()
	w.session = nil
	w.logRandomRequest()
	w.session = nil
	w.pauseRandomly()
}

// workBeforeBranching lets an agent write a file on main, and then creates the branch.
func (w *worktree) workBeforeBranching() {
	w.switchToMain()
	w.logRandomRequest()
	w.now = w.now.Add(time.Minute)
	w.writeSourceFile()
	w.pauseRandomly()
	w.createBranch(w.addRandomBranch(), "HEAD")
}

// moveWorkByStash lets an agent write a file on main, and commits it on a new branch after a stash.
func (w *worktree) moveWorkByStash() {
	w.switchToMain()
	w.logRandomRequest()
	w.writeSourceFile()
	w.pauseRandomly()
	w.runGit("stash", "-qu")
	stashed := w.recordStash()
	w.createBranch(w.addRandomBranch(), "HEAD")
	w.runGit("stash", "pop", "-q")
	w.recordTransfer(&w.modelCheckout, stashed)
	w.commitWork()
}

// importOnMain leaves untracked segments, which must not block a later pull, merge or switch.
// Without hooks, a restored segment does if another clone merges it first.
func (w *worktree) importOnMain() {
	w.switchToMain()
	w.runMajordomus("usage", "import")
}

// moveSessionToWorktree starts a session on main, which continues and commits in a new worktree.
func (w *worktree) moveSessionToWorktree() {
	w.switchToMain()
	w.session = nil
	w.logRandomRequest()
	branch := w.addRandomBranch()
	linked := w.addWorktree(filepath.Join(w.home, "worktrees", w.generateName("moved")), branch.name, "HEAD")
	linked.branch, linked.session = branch, w.session
	linked.recordTransfer(&w.modelCheckout, w.requests[len(w.requests)-1:])
	w.session = nil
	linked.logRandomRequest()
	linked.commitWork()
	w.removeWorktree(linked)
}

func (w *worktree) startBranch() {
	w.ensureCommit()
	w.runGit("fetch", "-q", "--prune")
	w.createBranch(w.addRandomBranch(), "origin/main")
}

func (w *worktree) replaceEmptyBranch() {
	emptyBranch := w.branch
	w.createBranch(w.addRandomBranch(), "HEAD")
	w.deleteLocalBranch(emptyBranch.name)
	emptyBranch.isClosed = true
}

func (w *worktree) stackBranch() {
	w.publishBranch()
	child := w.addRandomBranch()
	child.parent = w.branch
	child.includedTasks = append([]*modelTask{w.branch.task}, w.branch.includedTasks...)
	w.createBranch(child, "HEAD")
}

func (w *worktree) resumeBranch() {
	w.ensureCommit()
	w.switchToBranch(pickRandom(w.random, w.findParkedBranches()))
}

// abandonBranch deletes the current branch here and on the origin, without merging it.
func (w *worktree) abandonBranch() {
	branch := w.branch
	w.switchToMain()
	w.deleteLocalBranch(branch.name)
	if branch.isPushed {
		w.runGit("push", "-q", "origin", "--delete", branch.name)
	}
	branch.isClosed = true
}

// contributeCommit pushes a commit to another clone's branch. The local branch may stay, and may have usage after that commit.
func (w *worktree) contributeCommit() {
	branch := pickRandom(w.random, w.findForeignBranches())
	w.switchToMain()
	if local := w.localBranches[branch.name]; local != nil && local != branch {
		w.deleteLocalBranch(branch.name)
	}
	branch.isShared = true
	w.switchToBranch(branch)
	w.logRandomRequest()
	w.publishBranch()
	if w.isOneIn(3) {
		w.logRandomRequest()
	}
	w.switchToMain()
	if w.isOneIn(2) {
		w.deleteLocalBranch(branch.name)
	}
}

// runSubagent runs a sub-agent of the session in a temporary worktree, which is detached or on a generated branch.
func (w *worktree) runSubagent() {
	transcriptPath := w.logRandomRequest()
	agentID := w.generateName("a")
	branchName := pickRandom(w.random, []string{"", "worktree-agent-" + agentID})
	linked := w.addWorktree(filepath.Join(w.root, ".claude", "worktrees", "agent-"+agentID), branchName, "HEAD")
	w.logSubagentRequest(transcriptPath, agentID, linked)
	w.removeWorktree(linked)
	if branchName != "" {
		w.deleteLocalBranch(branchName)
	}
}

// runAgentInWorktree runs a session in a temporary worktree, which is detached or on a generated branch. The session either
// discards its work, or commits it on a new branch.
func (w *worktree) runAgentInWorktree() {
	w.runGit("fetch", "-q", "--prune")
	name := w.generateName("worktree-")
	branchName := pickRandom(w.random, []string{"", name})
	linked := w.addWorktree(filepath.Join(w.home, "worktrees", name), branchName, "origin/main")
	if branchName != "" {
		linked.branch = w.addBranch(branchName, "")
		linked.branch.isClosed = true
	}
	linked.logRandomRequest()
	if !w.isOneIn(4) {
		linked.createBranch(w.addRandomBranch(), "HEAD")
		linked.logRandomRequest()
		linked.commitWork()
		if w.isOneIn(2) {
			linked.logRandomRequest()
		}
	}
	w.removeWorktree(linked)
	if branchName != "" {
		w.deleteLocalBranch(branchName)
	}
}

// updateFromMain runs the git command args with origin/main as its last argument.
func (w *worktree) updateFromMain(args ...string) {
	w.runGit("fetch", "-q", "--prune")
	w.runGit(append(args, "-q", "origin/main")...)
}

func (w *worktree) squashBranch() {
	w.runGit("reset", "-q", "--soft", w.runGit("merge-base", "HEAD", "origin/main"))
	w.commitWork()
}

func (w *worktree) discardCommit() {
	w.commitWork()
	w.runGit("reset", "-q", "--hard", "HEAD~")
}

func (w *worktree) deleteImportedSegments() {
	w.runMajordomus("usage", "import")
	w.runGit("clean", "-fdxq", "--", ".ai")
}

// cherryPick copies a new commit from another clone's ticket branch.
func (w *worktree) cherryPick() {
	w.ensureCommit()
	source := pickRandom(w.random, w.findTicketWorktrees())
	source.publishBranch()
	w.runGit("fetch", "-q", "--prune")
	w.runGit("cherry-pick", "origin/"+source.branch.name)
	w.recordCommit()
	w.branch.includedTasks = append(w.branch.includedTasks, source.branch.task)
}

// compactLedger creates a branch that packs the segments before today or, in half of the calls, all of them. Later moves merge it.
func (w *worktree) compactLedger() {
	w.switchToMain()
	w.createBranch(w.addBranch(w.generateName("compact"), ""), "HEAD")
	w.runMajordomus("ledger", "compact", "--before", w.now.AddDate(0, 0, w.random.IntN(2)).Format(time.DateOnly))
	w.commitWork()
}

// mergeOverlappingCompactions compacts here and in another clone, which may first merge its branch. It then submits both.
func (w *worktree) mergeOverlappingCompactions() {
	other := pickRandom(w.random, slices.DeleteFunc(slices.Clone(w.worktrees), func(other *worktree) bool { return other == w }))
	w.compactLedger()
	if other.isOnBranch() {
		other.submitPullRequest()
	}
	other.compactLedger()
	other.submitPullRequest()
	w.submitPullRequest()
}

// pullSharedBranch merges the other clones' commits into the current branch.
func (w *worktree) pullSharedBranch() {
	w.runGit("fetch", "-q", "--prune")
	if w.branch.isShared {
		w.runGit("merge", "-q", "--no-edit", "origin/"+w.branch.name)
	}
}

// publishBranch commits and pushes the current branch. If pre-push refuses, it asserts that the model allows a refusal, and
// pushes without the hook.
func (w *worktree) publishBranch() {
	w.pullSharedBranch()
	w.commitWork()
	output, err := w.buildCommand("git", "push", "-qfu", "origin", w.branch.name).CombinedOutput()
	if err != nil {
		if !w.branch.mayRefuse(w.sumSpentTokens) {
			w.failWithTrace("%s is within its budget, but the push failed: %v\n%s", w.branch.task.name, err, output)
		}
		w.runGit("push", "-qfu", "--no-verify", "origin", w.branch.name)
	}
	w.branch.isPushed = true
}

// pushWithoutImport pushes an agent's commit that no import covers, and asserts that check refuses it. It then imports.
func (w *worktree) pushWithoutImport() {
	w.pullSharedBranch()
	w.logRandomRequest()
	w.now = w.now.Add(2 * simulatedGrace)
	w.commitSourceFile()
	w.runGit("push", "-qfu", "origin", w.branch.name)
	if check := w.runCheck(w.branch); check.Result != "refuse" {
		w.failWithTrace("no import covers the last commit of %s, but check reports\n%s", w.branch.name, check.output)
	}
	w.publishBranch()
}

// submitPullRequest pushes the current branch, and merges it if check allows that and its base is main. A task that is over
// its budget may get an exemption instead. The session may continue after the last commit.
func (w *worktree) submitPullRequest() {
	branch := w.branch
	w.publishBranch()
	isAllowed := w.verifyCheck(branch)
	if branch.isStacked() {
		return
	}
	if !isAllowed {
		if !w.isOneIn(4) {
			w.exemptTask(branch.task)
		}
		return
	}
	w.mergeBranch(branch)
	if w.isOneIn(2) {
		w.logRandomRequest()
	}
	w.switchToMain()
	if !w.isOneIn(4) {
		w.deleteLocalBranch(branch.name)
	}
}

// mergeLastChange merges a new branch, which has to carry all usage of the clone that main lacks.
func (w *worktree) mergeLastChange() {
	w.trace = append(w.trace, w.name+": merge a last change")
	w.runGit("pull", "-q", "--prune", "--ff-only")
	branch := w.addBranch(w.generateName("last"), "")
	w.createBranch(branch, "HEAD")
	w.publishBranch()
	if !w.verifyCheck(branch) {
		w.failWithTrace("check refused %s, which has no usage", branch.name)
	}
	w.mergeBranch(branch)
}
