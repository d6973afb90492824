package usage

import "strings"

// RedactModel removes what identifies a machine or a cloud account from a model's name: the directory of a file path, the
// account ID of an ARN, and the owner in a resource name such as projects/NAME/locations/us/endpoints/1. It is idempotent.
func RedactModel(model string) string {
	if !strings.ContainsAny(model, `/\:`) {
		return model
	}
	if before, arn, found := strings.Cut(model, "arn:"); found {
		if fields := strings.SplitN(arn, ":", 5); len(fields) == 5 {
			fields[3] = "" // partition, service, region, account, resource
			return before + "arn:" + strings.Join(fields, ":")
		}
	}
	first, _, hasSeparator := strings.Cut(strings.ReplaceAll(model, `\`, "/"), "/")
	if hasSeparator && (strings.Trim(first, ".") == "" || first[0] == '~' || strings.HasSuffix(first, ":")) {
		model = strings.TrimRight(model, `/\`)
		return model[strings.LastIndexAny(model, `/\`)+1:]
	}
	parts := strings.Split(model, "/")
	for i := 1; i < len(parts)-1; i++ {
		switch strings.ToLower(parts[i-1]) {
		case "projects", "subscriptions", "resourcegroups", "accounts":
			if parts[i] != "fireworks" { // the account of that provider's public models
				parts[i] = "-"
			}
		}
	}
	return strings.Join(parts, "/")
}
