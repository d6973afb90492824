package usage

// SetMissingCounts records which counts the source left out. If it left out both, the request is Uncounted.
func (l *Labels) SetMissingCounts(isInputMissing, isOutputMissing bool) {
	l.Uncounted = isInputMissing && isOutputMissing
	l.IsInputUnknown = isInputMissing && !isOutputMissing
	l.IsOutputUnknown = isOutputMissing && !isInputMissing
}

// mergeMissingCounts marks a count as unknown only if other, a copy of the same request, lacks it too.
func (l *Labels) mergeMissingCounts(other *Labels) {
	isUncounted := l.Uncounted && other.Uncounted
	l.IsInputUnknown = !isUncounted && (l.Uncounted || l.IsInputUnknown) && (other.Uncounted || other.IsInputUnknown)
	l.IsOutputUnknown = !isUncounted && (l.Uncounted || l.IsOutputUnknown) && (other.Uncounted || other.IsOutputUnknown)
	l.Uncounted = isUncounted
}
