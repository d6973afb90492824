package monitor

import "testing"

func TestApplyStop_BoundsWrapUpCalls(t *testing.T) {
	var session sessionState
	options := SessionOptions{IsWrapUp: func() bool { return true }}
	for call := 1; call <= maxWrapUpCalls+1; call++ {
		if actual, expected := session.applyStop(true, options), call <= maxWrapUpCalls; actual != expected || session.IsStopped == expected {
			t.Fatalf("call %d: allowsWrapUp = %v, IsStopped = %v", call, actual, session.IsStopped)
		}
	}
	session.applyStop(false, options)
	if !session.applyStop(true, options) {
		t.Error("the count was not reset while the session was within its limits")
	}
}
