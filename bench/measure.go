//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
)

// sample is the wall time and peak RSS of one run.
type sample struct{ milliseconds, peakMiB float64 }

// series is the samples of one command, one per round.
type series []sample

func (s series) computeMedian(getValue func(round int) float64) float64 {
	values := make([]float64, len(s))
	for round := range values {
		values[round] = getValue(round)
	}
	slices.Sort(values)
	return (values[len(s)/2] + values[(len(s)-1)/2]) / 2
}

func (s series) computeMedianMiB() float64 {
	return s.computeMedian(func(round int) float64 { return s[round].peakMiB })
}

// computeTimeRatio returns the median over all rounds of s's time divided by other's.
func (s series) computeTimeRatio(other series) float64 {
	return s.computeMedian(func(round int) float64 { return s[round].milliseconds / other[round].milliseconds })
}

// String formats the median time, and the median peak RSS if it was measured.
func (s series) String() string {
	milliseconds := s.computeMedian(func(round int) float64 { return s[round].milliseconds })
	text := fmt.Sprintf("%.0f ms", milliseconds)
	if milliseconds < 20 {
		text = fmt.Sprintf("%.1f ms", milliseconds)
	}
	if s[0].peakMiB > 0 {
		text += fmt.Sprintf(", %.0f MiB", s.computeMedianMiB())
	}
	return text
}

// measurement is one command's series for each build. Commands of other programs are only under current.
type measurement map[build]series

// formatBaseline returns the current build's time as a multiple of the baseline's, and the baseline's result.
func (m measurement) formatBaseline() string {
	if m[baseline] == nil {
		return ""
	}
	return fmt.Sprintf("%.2f× of %s", m[current].computeTimeRatio(m[baseline]), m[baseline])
}

func (m measurement) String() string {
	if m[baseline] == nil {
		return m[current].String()
	}
	return fmt.Sprintf("%s (%s)", m[current], m.formatBaseline())
}

// orderBuilds reverses the builds in odd rounds, so that neither always runs first.
func orderBuilds(round int) []build {
	builds := listBuilds()
	if round%2 == 1 {
		slices.Reverse(builds)
	}
	return builds
}

// measureInterleaved times the commands that listCommands returns for each build, and returns one measurement per command.
// Each round runs every command once, so that background load affects all of them equally. An extra first round warms the
// page cache and is discarded.
func measureInterleaved(roundCount int, listCommands func(build) []command) []measurement {
	commands := map[build][]command{}
	for _, b := range listBuilds() {
		commands[b] = listCommands(b)
	}
	measurements := make([]measurement, len(commands[current]))
	for i := range measurements {
		measurements[i] = measurement{}
	}
	for round := range roundCount + 1 {
		for i, m := range measurements {
			for _, b := range orderBuilds(round) {
				if commands[b][i].build != b {
					continue // another program, which is timed only once per round
				}
				result := commands[b][i].run(nil)
				if round > 0 {
					m[b] = append(m[b], result)
				}
			}
		}
	}
	return measurements
}

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func printHeader(cells ...string) {
	printRow(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}
