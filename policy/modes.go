package policy

import "slices"

// IsPaused reports whether budgets.mode is off and no profile, limit block, class or ratio overrides it.
func (p *Policy) IsPaused() bool {
	modes := p.listModes()
	return p.Mode == Off && !slices.Contains(modes, Warn) && !slices.Contains(modes, Refuse)
}

// HasRefusingLimit reports whether budgets.mode or any override of it is refuse.
func (p *Policy) HasRefusingLimit() bool { return slices.Contains(p.listModes(), Refuse) }

// ListBlockLimits returns the limits on a change, a session, the repository and each team.
func (p *Policy) ListBlockLimits() []Limit {
	return slices.Concat(p.ChangeLimits, p.SessionLimits, p.GlobalLimits, p.Teams.ListLimits())
}

// listModes returns budgets.mode, and the mode of each profile, ratio, limit block and class.
func (p *Policy) listModes() []Mode {
	modes := []Mode{p.Mode}
	for _, profile := range p.profiles {
		modes = append(modes, profile.mode)
	}
	for _, ratio := range p.Ratios {
		modes = append(modes, ratio.Mode)
	}
	for _, limit := range slices.Concat(p.ListBlockLimits(), p.ListClassLimits()) {
		modes = append(modes, limit.Mode)
	}
	return modes
}
