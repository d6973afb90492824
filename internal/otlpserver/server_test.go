package otlpserver_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.opentelemetry.io/collector/pdata/plog"

	"majordomus/internal/otlpserver"
	"majordomus/usage"
)

// newEvent returns a Claude Code request with 10 input and 5 output tokens. overrides are attribute names and values.
func newEvent(overrides ...string) plog.Logs {
	logs := plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	resource.Resource().Attributes().PutStr("majordomus.task", "I1")
	record := resource.ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	record.Body().SetStr("secret")
	pairs := append([]string{
		"event.name", "claude_code.api_request", "event.timestamp", "2027-01-02T10:00:00Z", "session.id", "s1", "request_id", "r1",
		"model", "m", "input_tokens", "10", "output_tokens", "5", "prompt", "secret", "user.email", "secret@example.com",
	}, overrides...)
	for i := 0; i < len(pairs); i += 2 {
		record.Attributes().PutStr(pairs[i], pairs[i+1])
	}
	return logs
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encodeLogs(t *testing.T, encoding plog.Marshaler, logs plog.Logs) []byte {
	body, err := encoding.MarshalLogs(logs)
	requireNoError(t, err)
	return body
}

func compressGzip(t *testing.T, body []byte) []byte {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write(body)
	requireNoError(t, errors.Join(err, w.Close()))
	return compressed.Bytes()
}

func newRequest(body []byte, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/v1/logs", bytes.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

// sendRequest returns the response status, and the usage that was saved before the response was written.
func sendRequest(r *http.Request, saveErr error) (status int, saved usage.ParseResult) {
	w := httptest.NewRecorder()
	w.Code = 0
	otlpserver.NewHandler(func(reading usage.ParseResult) error {
		if w.Code == 0 {
			saved = reading
		}
		return saveErr
	}).ServeHTTP(w, r)
	return w.Code, saved
}

func TestHandler_SavesBeforeAcknowledging(t *testing.T) {
	for kind, encoding := range map[string]plog.Marshaler{"application/json; charset=utf-8": &plog.JSONMarshaler{}, "application/x-protobuf": &plog.ProtoMarshaler{}} {
		plain := encodeLogs(t, encoding, newEvent())
		for compression, body := range map[string][]byte{"": plain, "gzip": compressGzip(t, plain)} {
			status, saved := sendRequest(newRequest(body, "Content-Type", kind, "Content-Encoding", compression), nil)
			if status != http.StatusOK || len(saved.Records) != 1 {
				t.Fatalf("%s %s: actual %d and %+v", kind, compression, status, saved)
			}
			r := saved.Records[0]
			if r.Key != usage.NewKey("claude-code", "r1") || r.Tokens != (usage.Tokens{Input: 10, Output: 5}) || r.Labels.Task.Name != "I1" {
				t.Errorf("actual %+v of %+v", r, r.Labels)
			}
			if all := fmt.Sprint(saved, *r.Labels); strings.Contains(all, "secret") {
				t.Errorf("saved %s", all)
			}
		}
	}
}

func TestHandler_RequestsRetryOnSaveError(t *testing.T) {
	if status, _ := sendRequest(newRequest(encodeLogs(t, &plog.JSONMarshaler{}, newEvent())), errors.New("disk full")); status != http.StatusServiceUnavailable {
		t.Errorf("actual %d", status)
	}
}

func TestHandler_SavesInvalidCountsAsUnread(t *testing.T) {
	for _, count := range []string{"", "-1", "1.5", "1000000000001", "18446744073709551617", "secret"} {
		status, saved := sendRequest(newRequest(encodeLogs(t, &plog.JSONMarshaler{}, newEvent("output_tokens", count))), nil)
		if status != http.StatusOK || len(saved.Records) > 0 || len(saved.Unread) != 1 || strings.Contains(fmt.Sprint(saved), "secret") {
			t.Errorf("%q: actual %d and %+v", count, status, saved)
		}
	}
}

func TestHandler_SavesNothingOnRejection(t *testing.T) {
	valid, oversized := encodeLogs(t, &plog.JSONMarshaler{}, newEvent()), make([]byte, 32<<20+1)
	unsized, get, wrongPath := newRequest(oversized), newRequest(valid), newRequest(valid)
	unsized.ContentLength = -1
	get.Method = http.MethodGet
	wrongPath.URL.Path = "/other"
	for expected, requests := range map[int][]*http.Request{
		http.StatusForbidden:             {newRequest(valid, "Origin", "null"), newRequest(valid, "Sec-Fetch-Site", "cross-site")},
		http.StatusUnsupportedMediaType:  {newRequest(valid, "Content-Type", "text/plain"), newRequest(valid, "Content-Encoding", "br")},
		http.StatusRequestEntityTooLarge: {newRequest(oversized), unsized, newRequest(compressGzip(t, oversized), "Content-Encoding", "gzip")},
		http.StatusMethodNotAllowed:      {get},
		http.StatusNotFound:              {wrongPath},
		http.StatusBadRequest: {
			newRequest(valid[:50]), newRequest([]byte(`{"a":1}`)), newRequest(valid, "Content-Encoding", "gzip"),
			newRequest(valid, "Content-Type", "application/x-protobuf"),
		},
	} {
		for i, r := range requests {
			if status, saved := sendRequest(r, nil); status != expected || len(saved.Records) > 0 {
				t.Errorf("request %d: actual %d and %+v, expected %d", i, status, saved, expected)
			}
		}
	}
}

func TestServe_RequiresLoopbackHost(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	serveErr := make(chan error)
	go func() { serveErr <- otlpserver.Serve(ctx, listener, func(usage.ParseResult) error { return nil }) }()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for host, expected := range map[string]int{"localhost": http.StatusOK, "127.0.0.1:4318": http.StatusOK, "example.com": http.StatusForbidden} {
		r, err := http.NewRequest(http.MethodPost, "http://"+listener.Addr().String()+"/v1/logs", strings.NewReader("{}"))
		requireNoError(t, err)
		r.Host = host
		r.Header.Set("Content-Type", "application/json")
		response, err := client.Do(r)
		requireNoError(t, err)
		requireNoError(t, response.Body.Close())
		if response.StatusCode != expected {
			t.Errorf("%s: actual %d, expected %d", host, response.StatusCode, expected)
		}
	}
	stop()
	requireNoError(t, <-serveErr)
}
