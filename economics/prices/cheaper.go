package prices

import (
	"math"
	"strings"
)

// getCheaperFamily returns the family one tier below a premium family, or "" for any other family.
func getCheaperFamily(family string) string {
	switch family {
	case "claude-fable":
		return "claude-opus"
	case "claude-opus":
		return "claude-sonnet"
	case "gpt-astra":
		return "gpt-sol"
	case "gpt-pro", "o-pro":
		return strings.TrimSuffix(family, "-pro")
	}
	return ""
}

// CheaperModel is the listed model one tier below a premium model. Name is "" for any other model.
type CheaperModel struct {
	Name string
	// Region is implied by the premium model's name, or "".
	Region string
}

// FindCheaperModel returns the newest version of the tier below model that is not newer than model, else the oldest.
func (l *List) FindCheaperModel(model string) CheaperModel {
	cheaper, isCached := l.cheaperModels[model]
	if !isCached {
		_, parsed, region := l.parseCanonicalName(model)
		cheaper = CheaperModel{Name: l.findClosestVersion(getCheaperFamily(parsed.family), parsed.version), Region: region}
		l.cheaperModels[model] = cheaper
	}
	return cheaper
}

func (l *List) findClosestVersion(family string, version float64) (closest string) {
	if family == "" {
		return ""
	}
	const newerPenalty = 1000
	minDistance := math.Inf(1)
	for _, name := range l.ListModels() {
		if !strings.HasPrefix(name, family[:1]) || l.overrides[name].Alias != "" {
			continue
		}
		listed := parseModelName(name)
		distance := version - listed.version
		if distance < 0 {
			distance = newerPenalty - distance
		}
		if listed.family == family && distance < minDistance {
			closest = name
			minDistance = distance
		}
	}
	return closest
}
