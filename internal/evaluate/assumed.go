package evaluate

import (
	"fmt"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/policy"
)

// checkAssumedRates returns an uncertainty for each model with an assumed rate if those rates decide whether v
// is within its limit. Otherwise it only warns.
func checkAssumedRates(e *Evaluator, task *TaskContext, v *economics.Verdict) (uncertainties []uncertainty) {
	for _, model := range v.AssumedModels {
		note := model + " has an assumed rate"
		fix := "add its rates or an alias under prices in " + policy.Path + ", and merge that as a separate change"
		if v.IsAssumedOver() {
			uncertainties = append(uncertainties, uncertainty{
				code: result.Unpriced, note: note, violation: result.Violation{Model: model},
				message: fmt.Sprintf("the model %s has no listed price for some requests, and with an assumed rate the cost is %s; %s is %s",
					model, result.FormatConsumed(*v), v.Limit.Name, policy.Dollars.Format(v.Max)),
				fix: fix + "\nor raise the limit: " +
					formatExemptCommand(task.Task.String(), "--limit", v.Limit.Name, "--to", policy.Dollars.FormatExact(AddHeadroom(v.Needed()))),
			})
			continue
		}
		v.AddNote(note)
		e.output.addFindings(finding.Finding{
			Level: finding.Warn, Code: result.Unpriced, Subject: task.Task.String(), Fix: fix,
			Message: fmt.Sprintf("the model %s has no listed price for some requests, so limits count them at an assumed rate", model),
		})
	}
	return uncertainties
}
