package otlpserver_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/collector/pdata/plog"

	"majordomus/internal/otlpserver"
	"majordomus/usage"
)

const logsMethod = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"

func encodeFrame(compressionFlag byte, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{compressionFlag}, uint32(len(message))), message...)
}

func TestServe_AcceptsGRPC(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	var savedCount atomic.Int32
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		done <- otlpserver.Serve(ctx, listener, func(parsed usage.ParseResult) error {
			if len(parsed.Records) > 0 && parsed.Records[0].Labels.Session == "fail" {
				return errors.New("disk full")
			}
			savedCount.Add(int32(len(parsed.Records)))
			return nil
		})
	}()
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	encode := func(overrides ...string) []byte { return encodeLogs(t, &plog.ProtoMarshaler{}, newEvent(overrides...)) }
	for name, test := range map[string]struct {
		method, status, responsePrefix string
		body                           []byte
		savedCount                     int32
	}{
		"plain":          {logsMethod, "0", "\x00\x00\x00\x00\x00", encodeFrame(0, encode()), 1},
		"gzip":           {logsMethod, "0", "\x00\x00\x00\x00\x00", encodeFrame(1, compressGzip(t, encode())), 1},
		"invalid count":  {logsMethod, "0", "\x00\x00\x00\x00\x3a\x0a\x38\x08\x01\x12\x34some usage", encodeFrame(0, encode("output_tokens", "x")), 0},
		"truncated":      {logsMethod, "3", "", encodeFrame(0, encode())[:20], 0},
		"save error":     {logsMethod, "14", "", encodeFrame(0, encode("session.id", "fail")), 0},
		"unknown method": {"/a.B/C", "12", "", encodeFrame(0, encode()), 0},
	} {
		savedCount.Store(0)
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+listener.Addr().String()+test.method, bytes.NewReader(test.body))
		requireNoError(t, err)
		request.Header = http.Header{"Content-Type": {"application/grpc"}, "Grpc-Encoding": {"gzip"}}
		response, err := transport.RoundTrip(request)
		requireNoError(t, err)
		body, err := io.ReadAll(response.Body)
		requireNoError(t, errors.Join(err, response.Body.Close()))
		status := response.Header.Get("Grpc-Status") + response.Trailer.Get("Grpc-Status")
		if status != test.status || !bytes.HasPrefix(body, []byte(test.responsePrefix)) || savedCount.Load() != test.savedCount {
			t.Errorf("%s: actual status %q, response %q and %d saved requests", name, status, body, savedCount.Load())
		}
	}
	transport.CloseIdleConnections()
	cancel()
	requireNoError(t, <-done)
}

func TestHandler_ReturnsPartialSuccess(t *testing.T) {
	for expected, event := range map[string]plog.Logs{
		`{}`: newEvent(),
		`{"partialSuccess":{"rejectedLogRecords":"1","errorMessage":"some usage`: newEvent("output_tokens", "x"),
		`{"partialSuccess":{"errorMessage":"some usage`:                          newEvent("majordomus.task", "-x"),
	} {
		w := httptest.NewRecorder()
		otlpserver.NewHandler(func(usage.ParseResult) error { return nil }).ServeHTTP(w, newRequest(encodeLogs(t, &plog.JSONMarshaler{}, event)))
		if w.Code != http.StatusOK || !strings.HasPrefix(w.Body.String(), expected) {
			t.Errorf("actual %d %s, expected %s", w.Code, w.Body, expected)
		}
	}
}
