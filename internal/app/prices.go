package app

import (
	"errors"
	"fmt"
	"strings"

	"majordomus/economics/prices"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/result"
	"majordomus/policy"
	"majordomus/usage"
)

// PriceNotMerged reports a price that is in the work tree's policy but not in the enforced one.
const PriceNotMerged finding.Code = "price_not_merged"

// ExplainPrices returns the prices of model, or of every model if it is "". Outside a repository it uses the built-in list.
func ExplainPrices(env Env, model string) (priced result.Prices, err error) {
	now, err := env.Now()
	if err != nil {
		return priced, err
	}
	priced.RequestedModel = model
	list, err := loadPriceList(env, now, &priced)
	if err != nil {
		return priced, err
	}
	priced.ListName = list.Name()
	names := []string{model}
	if model == "" {
		names = list.ListModels()
	}
	for _, name := range names {
		if explanation, ok := list.ExplainModel(name, now); ok {
			if model == "" {
				explanation.Model = name // an alias from the policy is listed under its own name
			}
			priced.Models = append(priced.Models, explanation)
		}
	}
	if len(priced.Models) == 0 {
		return priced, newUnpricedError(model, list, now, priced.Findings)
	}
	return priced, nil
}

// loadPriceList returns the enforced prices, or the work tree's if only those include priced.RequestedModel.
// It sets priced.PolicySource and priced.Findings.
func loadPriceList(env Env, now usage.Instant, priced *result.Prices) (*prices.List, error) {
	repo, err := Open(env)
	if errors.Is(err, gitrepo.ErrNoRepository) {
		return prices.New(nil)
	} else if err != nil {
		return nil, err
	}
	defer repo.Close()
	work, err := repo.LoadRevision("")
	if err != nil {
		return nil, err
	}
	checkout, err := repo.Repository.LoadCheckout(work, now)
	if err != nil {
		return nil, err
	}
	priced.PolicySource = checkout.BaseInputs.Basis.PolicySource
	priced.Findings = checkout.BaseInputs.Findings
	hasModel := func(list *prices.List) bool {
		_, found := list.ExplainModel(priced.RequestedModel, now)
		return found
	}
	// An unreadable policy in the work tree is already in priced.Findings.
	if workPolicy, _ := work.LoadPolicy(); workPolicy != nil && !hasModel(checkout.BaseInputs.Prices) {
		if unmerged, err := prices.New(workPolicy.Prices); err == nil && hasModel(unmerged) {
			priced.PolicySource = work.Name
			priced.Findings = []finding.Finding{{
				Level: finding.Warn, Code: PriceNotMerged, Subject: priced.RequestedModel, Path: policy.Path,
				Message: "this price is from the work tree and applies once it is merged; until then the model is unpriced",
			}}
			return unmerged, nil
		}
	}
	return checkout.BaseInputs.Prices, nil
}

func newUnpricedError(model string, list *prices.List, now usage.Instant, policyFindings []finding.Finding) error {
	fix := []string{
		"add it under prices in " + policy.Path + ", as {input: 3, output: 15} in USD per million tokens, or as {alias: MODEL}",
		"to list the models with a price: majordomus prices",
	}
	if closest := finding.FindClosest(strings.ToLower(model), list.ListModels()); closest != "" {
		fix[1] = "closest model with a price: " + finding.FormatCommand("majordomus", "prices", closest)
	}
	for _, f := range policyFindings {
		fix = append(fix, f.Message)
	}
	if rate := list.AssumeRate(&usage.Request{Time: now, Labels: &usage.Labels{Model: model}}); rate != nil {
		fix = append(fix, fmt.Sprintf("until then, limits assume %s for input and %s for output in a short prompt", rate.Input, rate.Output))
	}
	return finding.Errorf("%.200q is unpriced: it is in neither the policy nor the built-in price list", model).WithFix(strings.Join(fix, "\n"))
}
