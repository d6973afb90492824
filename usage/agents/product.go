package agents

import "strings"

// GetProductName returns the first word of an agent's name or display name, in lower case.
// The editions of one product, such as copilot and copilot-cli, sign their commits alike.
func GetProductName(name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	if end := strings.IndexAny(name, " -:/(<["); end > 0 {
		return name[:end]
	}
	return name
}

// IsSameProduct reports whether two names have the same [GetProductName].
func IsSameProduct(a, b string) bool { return GetProductName(a) == GetProductName(b) }

// FindImportAdvice returns the [agent.Descriptor.ImportAdvice] of the product that name belongs to, or "".
func FindImportAdvice(name string) string {
	for _, descriptor := range table {
		if descriptor.ImportAdvice != "" && IsSameProduct(descriptor.Name, name) {
			return descriptor.ImportAdvice
		}
	}
	return ""
}
