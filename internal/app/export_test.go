package app

import (
	"reflect"
	"slices"
	"testing"

	"majordomus/internal/evaluate"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

func TestGroupDays_JoinsDaysThatDeduplicateTogether(t *testing.T) {
	const firstDay, dayLength = 1_798_848_000_000, 24 * 60 * 60 * 1000
	newRequest := func(day usage.Instant, id string, labels usage.Labels) *usage.Request {
		return &usage.Request{Key: usage.NewKey("test", id), Time: firstDay + day*dayLength, Tokens: usage.Tokens{Input: 10}, Labels: &labels}
	}
	single := usage.Labels{Session: "s"}
	for name, test := range map[string]struct {
		first, last    *usage.Request
		expectedGroups [][]int
		expectedExport []int
	}{
		"distinct requests": {newRequest(0, "a", single), newRequest(2, "b", single), [][]int{{0}, {1}, {2}}, []int{0, 1, 2}},
		"copies":            {newRequest(0, "a", single), newRequest(2, "a", usage.Labels{}), [][]int{{0, 2}, {1}}, []int{0, 1}},
		"covered total":     {newRequest(0, "a", single), newRequest(2, "b", usage.Labels{Session: "s", Form: usage.FormRunTotal}), [][]int{{0, 2}, {1}}, []int{0, 1}},
		"echo of a thread": {
			newRequest(0, "a", usage.Labels{Session: "t", Form: usage.FormEcho}), newRequest(2, "b", usage.Labels{Session: "s", Thread: "t"}),
			[][]int{{0, 2}, {1}}, []int{1, 2},
		},
	} {
		files, err := ledger.Encode(slices.Values([]*usage.Request{test.first, newRequest(1, "other", usage.Labels{Session: "other"}), test.last}), nil)
		if err != nil {
			t.Fatal(err)
		}
		groups, err := groupDays(ledger.NewSegments(files), ledger.Filter{})
		actualGroups := make([][]int, len(groups))
		for i, group := range groups {
			for _, segment := range group.segments {
				actualGroups[i] = append(actualGroups[i], int((segment.Name.Day-firstDay)/dayLength))
			}
		}
		if err != nil || !reflect.DeepEqual(actualGroups, test.expectedGroups) {
			t.Errorf("%s: groups = %v, %v, expected %v", name, actualGroups, err, test.expectedGroups)
		}

		inputs := evaluate.Inputs{Namer: &attribution.TaskResolver{}, Policy: policy.Default()}
		export := exporter{options: ExportOptions{All: true}, inputs: inputs, groups: groups, exportedTasks: map[string]bool{}}
		var actualExport []int
		err = export.yieldRows(func(row usage.Request) bool {
			actualExport = append(actualExport, int((row.Time-firstDay)/dayLength))
			return true
		})
		if err != nil || !slices.Equal(actualExport, test.expectedExport) {
			t.Errorf("%s: exported days = %v, %v, expected %v", name, actualExport, err, test.expectedExport)
		}
	}
}
