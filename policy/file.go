package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/internal/parse"
	"majordomus/usage"
)

// DeclarePolicyFile returns the shape of the policy file, for the schema generator.
func DeclarePolicyFile() Shape { return Default().declareFile(nil) }

// declareFile declares every key of the policy file and the field of p that it sets.
// After adding a key, here or in a function below, run "go generate ./schemas".
func (p *Policy) declareFile(agentNames []string) Shape {
	budgets := p.declareBudgets()
	checkKeys := func(root node, sections []string) { checkSections(root, sections, budgets.listKeys()) }
	prices := Shape{GoValue: p.Prices, decode: func(n node) {
		if !n.isEmpty() {
			n.fail(p.Prices.UnmarshalYAML(n.value))
		}
	}}
	return openMapping(checkKeys,
		optional("version", scalar(new(string), parseText).withDescription("The format version of this file: 1, or 2 once the ledger has packs.")),
		optional("profiles", openMapping(checkProfilesSection,
			optional("default", scalar(&p.DefaultProfile, parseText).withDescription("The profile of a task that specifies none.")))),
		optional("budgets", budgets),
		optional("billing", mapOf(func(n node) Shape { return p.declareAgentBilling(n, agentNames) }).
			withDescription("The billing mode of each agent: metered, subscription, credit_grant, local or unknown.")),
		optional("prices", prices.withDescription("Prices by model. They override the built-in price list.")),
		optional("approvers", mapOf(p.declareApprover).
			withDescription("The people who may approve exemptions and grants: each one's SSH public keys, or a mapping of github, gitlab and keys.")),
		optional("approvals", scalar(&p.IsReviewed, newBoolParser("reviewed", "independent", "reviewed")).
			withDescription("independent, or reviewed if exemptions and grants must pass code review.")),
		optional("defaults", mapping(
			optional("autonomy", scalar(&p.defaultAutonomy, newEnumParser(autonomiesByStrictness...)).
				withDescription("The autonomy of a class with no entry: autonomous, supervised or manual.")))),
		optional("classes", p.declareClasses().withDescription("Action classes, by dotted pattern.")),
		optional("rules", p.declareRules()),
		optional("risk", mapping(
			optional("alert_at", scalar(&p.AlertTier, newEnumParser(tiers...)).
				withDescription("The lowest tier that causes a warning: safe, normal, risky or destructive.")))),
	).then(func(root node) {
		p.resolveProfiles(root)
		slices.SortFunc(p.GlobalLimits, func(a, b Limit) int { return cmp.Compare(a.Name, b.Name) })
		slices.SortFunc(p.classes, compareClassPriority)
	})
}

// declareBudgets lists mode and zone first, because the limits after them inherit p.Mode and p.Zone.
func (p *Policy) declareBudgets() Shape {
	return mapping(
		optional("mode", scalar(&p.Mode, parseMode).withDescription("The result of exceeding a limit: warn, refuse or off.")),
		optional("zone", scalar(&p.Zone, parse.Zone).withDescription("The time zone in which calendar months begin, such as Europe/Prague. The default is UTC.")),
		optional("profiles", mapOf(p.declareProfile).withDescription("Limits on each task of a profile.")),
		optional(changeBlock, p.declareLimits(&p.ChangeLimits, taskLimits, changeBlock+".", new(Mode)).
			withDescription("Limits on the total usage that one change adds.")),
		optional(sessionBlock, p.declareLimits(&p.SessionLimits, taskLimits, sessionBlock+".", new(Mode)).
			withDescription("Limits on one agent session.")),
		optional(globalBlock, p.declareLimits(&p.GlobalLimits, windowLimits, globalBlock+".", new(Mode)).
			withDescription("Window limits on all usage in the repository.")),
		optional("scopes", mapOf(p.declareScope).withDescription("Additional window limits on all usage, by name.")),
		optional("teams", mapOf(p.declareTeam).withDescription("Teams and their window limits, by name.")),
		optional("ratios", listOf(p.declareRatio)),
		optional("ticket_prefixes", scalarList(&p.Tickets.Prefixes, parseTicketPrefix).
			withDescription("Project keys, such as ENG, whose tickets match in any letter case.")),
		optional("tickets", p.declareTrackers().
			withDescription("The trackers whose tickets are found in branch names: github, gitlab, jira or linear.")),
		optional("task_pattern", scalar(&p.Tickets.Pattern, parseTaskPattern).
			withDescription("An RE2 expression that matches a ticket in a branch name. A group named id is the ticket's name.")),
		optional("branches", listOf(p.declareBranchRule).
			withDescription("Profiles for tasks that are not issues. The first match applies.")),
		optional("integration_branches", scalarList(&p.integrationBranches, parseBranchPattern).
			then(func(node) { p.Tickets.IsIntegrationBranch = p.IsIntegrationBranch }).
			withDescription("Branches whose changes only cause warnings.")),
		optional("unmetered_agents", scalarList(&p.UnmeteredAgents, parseText).
			withDescription("Agents whose usage cannot be read. Their commits cause a warning instead of an unsure verdict.")),
		optional("grace", scalar(&p.GracePeriod, parse.Duration).
			withDescription("The maximum unobserved duration that is not a gap, such as 1h.")),
		optional("unsure", scalar(&p.UnsureMode, parseMode).
			withDescription("The mode of an unsure verdict. The default is the mode of its limit.")),
	)
}

// declareLimits declares a block that appends to *target the limits of group, with
// prefix before each name. The block's mode key overwrites *ownMode; if that
// remains empty, the limits inherit p.Mode.
func (p *Policy) declareLimits(target *[]Limit, group limitGroup, prefix string, ownMode *Mode, extraFields ...Field) Shape {
	var limits []Limit
	var fields []Field
	for limit := range listLimitTemplates(group) {
		fields = append(fields, optional(limit.Name, scalar(&limit.Max, limit.Measure.Parse).then(func(n node) {
			limit.Name = prefix + limit.Name
			limit.Line = n.line
			if limit.MonthZone != nil {
				limit.MonthZone = p.Zone
			}
			limits = append(limits, limit)
		})))
	}
	var billing *usage.Billing
	fields = append(fields, optional("mode", scalar(ownMode, parseMode)), optional("billing", scalar(&billing, parseBillingFilter)))
	return mapping(append(fields, extraFields...)...).then(func(node) {
		for _, limit := range limits {
			limit.Mode = cmp.Or(*ownMode, p.Mode)
			limit.HasOwnMode = *ownMode != ""
			limit.Billing = billing
			*target = append(*target, limit)
		}
	})
}

func (p *Policy) declareProfile(n node) Shape {
	name := strings.ToLower(n.key)
	if _, ok := p.profiles[name]; ok {
		n.failDuplicate()
	}
	if _, isLimit := FindMeasure(name); isLimit || name == "mode" {
		n.failf("indent it under a profile, such as implementation", "%s is not under a profile", n)
	}
	entry := profile{name: n.key}
	return p.declareLimits(&entry.limits, taskLimits, "", &entry.mode).then(func(node) { p.profiles[name] = entry })
}

func (p *Policy) declareScope(n node) Shape {
	isReserved := slices.Contains([]string{changeBlock, sessionBlock, globalBlock, ratioBlock}, n.key)
	if isReserved || !isValidBlockName(n.key) {
		n.failf("use letters, digits, _ and -, and not change, session, global or ratio", "invalid scope name %.70q", n.key)
	}
	return p.declareLimits(&p.GlobalLimits, windowLimits, n.key+".", new(Mode))
}

// isValidBlockName reports whether name can be one of the dotted parts of a limit's name.
func isValidBlockName(name string) bool {
	return isValidName(strings.ToLower(name)) && !strings.Contains(name, ".")
}

func (p *Policy) declareRatio() Shape {
	ratio := Ratio{PlusUSD: decimal.Zero}
	return mapping(
		required("profile", scalar(&ratio.Profile, parseText)),
		required("of", scalar(&ratio.BaseProfile, parseText)),
		required("at_most", scalar(&ratio.MaxFactor, parseFactor)),
		optional("plus_usd", scalar(&ratio.PlusUSD, Dollars.Parse)),
		optional("mode", scalar(&ratio.Mode, parseMode)),
	).then(func(n node) {
		if strings.EqualFold(ratio.Profile, ratio.BaseProfile) {
			n.failf("set \"of\" to another profile", "%s compares a profile with itself", n)
		}
		ratio.HasOwnMode = ratio.Mode != ""
		ratio.Mode = cmp.Or(ratio.Mode, p.Mode)
		ratio.Line = n.line
		p.Ratios = append(p.Ratios, ratio)
	})
}

func (p *Policy) declareBranchRule() Shape {
	var rule branchRule
	return mapping(
		required("match", scalar(&rule.pattern, parseBranchPattern)),
		required("profile", scalar(&rule.profile, parseText)),
	).then(func(node) { p.branchRules = append(p.branchRules, rule) })
}

func (p *Policy) declareAgentBilling(n node, agentNames []string) Shape {
	agent := strings.ToLower(n.key)
	if _, ok := p.Billing[agent]; ok {
		n.failDuplicate()
	}
	suggestion := suggestAgent(agent, agentNames)
	if sibling, _ := parse.FindField(n.parent, suggestion); suggestion != "" && suggestion != agent && sibling == nil {
		n.failf("write "+suggestion+", or list both if they are two agents", "unknown agent %.60q in billing; did you mean %q?", n.key, suggestion)
	}
	var billing usage.Billing
	return scalar(&billing, usage.ParseBilling).then(func(node) { p.Billing[agent] = billing })
}

func (p *Policy) declareClasses() Shape {
	seenPatterns := map[string]bool{}
	return mapOf(func(n node) Shape {
		pattern, err := parseClassPattern(n.key)
		n.fail(err)
		if seenPatterns[pattern] {
			n.failDuplicate()
		}
		seenPatterns[pattern] = true
		class := Class{Pattern: pattern, Autonomy: p.defaultAutonomy, Tier: Normal, Line: n.line}
		var mode Mode
		return mapping(
			optional("autonomy", scalar(&class.Autonomy, newEnumParser(autonomiesByStrictness...))),
			optional("tier", scalar(&class.Tier, newEnumParser(tiers...))),
			optional("mode", scalar(&mode, parseMode)),
			optional("limits", p.declareLimits(&class.Limits, classLimits, "", &mode,
				optional("max_pending", scalar(&class.MaxPending, parseRequestLimit)),
				optional("requests_per_hour", scalar(&class.RequestsPerHour, parseRequestLimit)))),
		).then(func(node) { p.classes = append(p.classes, class) })
	})
}

func (p *Policy) declareRules() Shape {
	lineByID := map[string]int{}
	return listOf(func() Shape {
		var rule Rule
		return mapping(
			required("id", scalar(&rule.ID, parseRuleID)),
			required("class", scalar(&rule.Class, parseClassPattern)),
			optional("tier", scalar(&rule.Tier, newEnumParser(tiers...))),
			optional("binds", scalar(&rule.BindingName, newTextParser(checkName))),
			optional("counter", scalar(&rule.Counter, newTextParser(checkName))),
			optional("limit", scalar(&rule.Limit, parseCounter)),
			optional("window", scalar(&rule.Window, parseWindow)),
			optional("after", scalar(&rule.Predecessor, parseClassPattern)),
			optional("approval", scalar(&rule.RequiresApproval, newBoolParser("required", "required"))),
		).then(func(n node) {
			rule.checkKeys(n)
			if line, ok := lineByID[rule.ID]; ok {
				n.failf("give each rule its own id", "the rule on line %d already has the id %q", line, rule.ID)
			}
			lineByID[rule.ID] = n.line
			rule.Line = n.line
			p.Rules = append(p.Rules, rule)
		})
	})
}
