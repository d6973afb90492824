// Package otlpserver receives usage from agents over OTLP/HTTP and OTLP/gRPC.
package otlpserver

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"majordomus/internal/result"
	"majordomus/usage"
	"majordomus/usage/agents"
	"majordomus/usage/agents/otlp"
)

// NewEndpoint returns the endpoint of a listener at address. A wildcard address is reported as 127.0.0.1, which local agents can reach.
func NewEndpoint(address *net.TCPAddr) result.Endpoint {
	reachable := *address
	if reachable.IP.IsUnspecified() {
		reachable.IP = net.IPv4(127, 0, 0, 1)
	}
	return result.Endpoint{URL: "http://" + reachable.String(), Loopback: address.IP.IsLoopback()}
}

// FormatAgentSettings returns the configuration that makes each agent send telemetry, without prompts, to receiverURL.
func FormatAgentSettings(receiverURL string) string {
	receiverURL = strings.TrimSuffix(receiverURL, "/")
	var text strings.Builder
	for descriptor := range agents.All() {
		if descriptor.Telemetry != nil && descriptor.Telemetry.Settings != "" {
			fmt.Fprintf(&text, descriptor.Telemetry.Settings+"\n\n", receiverURL, receiverURL+"/v1/logs")
		}
	}
	return text.String() + "To name the task, start an agent with OTEL_RESOURCE_ATTRIBUTES=majordomus.task=ID\n"
}

// Serve runs [NewHandler] on listener until ctx is done, then completes the active requests and returns nil.
func Serve(ctx context.Context, listener net.Listener, save func(usage.ParseResult) error) error {
	server := &http.Server{
		Handler:           NewHandler(save),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		Protocols:         new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true) // gRPC
	if address, ok := listener.Addr().(*net.TCPAddr); ok && address.IP.IsLoopback() {
		server.Handler = requireLoopbackHost(server.Handler)
	}
	serveErr := make(chan error, 1)
	go func() { serveErr <- server.Serve(listener) }()
	select {
	case err := <-serveErr:
		return err
	case <-ctx.Done():
	}
	shutdownCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	err := server.Shutdown(shutdownCtx)
	if errors.Is(err, context.DeadlineExceeded) {
		return server.Close() // Senders retry unacknowledged requests.
	}
	return err
}

// requireLoopbackHost rejects a request whose Host is not a loopback name, which prevents DNS rebinding.
func requireLoopbackHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
			writeFailure(w, r, &httpError{http.StatusForbidden, "address the receiver as localhost or 127.0.0.1"})
			return
		}
		next.ServeHTTP(w, r)
	})
}

const (
	// maxBodyBytes applies both before and after decompression.
	maxBodyBytes = 32 << 20
	// maxConcurrentBodies limits the number of bodies in memory.
	maxConcurrentBodies = 4

	jsonType     = "application/json"
	protobufType = "application/x-protobuf"
)

// NewHandler returns an OTLP handler. It calls save, never concurrently, for each body
// that contains usage, and acknowledges the body only after save has returned nil.
func NewHandler(save func(usage.ParseResult) error) http.Handler {
	return &handler{save: save, semaphore: make(chan struct{}, maxConcurrentBodies)}
}

type handler struct {
	save      func(usage.ParseResult) error
	saveMu    sync.Mutex
	semaphore chan struct{}
}

// httpError is the status and message of a failed request.
type httpError struct {
	status  int
	message string
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if failure := validateRequest(r); failure != nil {
		writeFailure(w, r, failure)
		return
	}
	body, failure := h.receiveBody(w, r)
	if failure != nil {
		writeFailure(w, r, failure)
		return
	}
	writeSuccess(w, r, body)
}

func validateRequest(r *http.Request) *httpError {
	switch path := strings.TrimSuffix(r.URL.Path, "/"); {
	case len(r.Header["Origin"]) > 0 || len(r.Header["Sec-Fetch-Site"]) > 0:
		return &httpError{http.StatusForbidden, "requests from browsers are refused"}
	case isGRPC(r) && r.Method == http.MethodPost && isExportMethod(path):
		return nil
	case isGRPC(r):
		return &httpError{http.StatusNotFound, "call Export of OTLP's LogsService, TraceService or MetricsService"}
	case path != "" && path != "/v1/logs" && path != "/v1/traces" && path != "/v1/metrics":
		return &httpError{http.StatusNotFound, "post to /v1/logs, /v1/traces or /v1/metrics"}
	case r.Method != http.MethodPost:
		return &httpError{http.StatusMethodNotAllowed, "only POST is accepted"}
	case parseMediaType(r) != jsonType && parseMediaType(r) != protobufType:
		return &httpError{http.StatusUnsupportedMediaType, "send " + jsonType + " or " + protobufType}
	case r.ContentLength > maxBodyBytes:
		return newTooLargeError()
	}
	return nil
}

func newTooLargeError() *httpError {
	return &httpError{http.StatusRequestEntityTooLarge, "the body exceeds 32 MiB; send smaller batches"}
}

func parseMediaType(r *http.Request) string {
	name, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return name
}

func (h *handler) receiveBody(w http.ResponseWriter, r *http.Request) (otlp.Body, *httpError) {
	select {
	case h.semaphore <- struct{}{}:
		defer func() { <-h.semaphore }()
	case <-r.Context().Done():
		return otlp.Body{}, &httpError{http.StatusServiceUnavailable, "the receiver is busy"}
	}
	body, failure := readBody(w, r)
	if failure != nil || strings.HasPrefix(r.URL.Path, "/v1/metrics") || r.URL.Path == metricsMethod {
		return otlp.Body{}, failure
	}
	decode := otlp.ParseProtobuf
	if parseMediaType(r) == jsonType {
		decode = otlp.ParseJSON
	}
	parsed, err := decode(body)
	if err != nil {
		return otlp.Body{}, &httpError{http.StatusBadRequest, err.Error()}
	}
	if len(parsed.Records)+len(parsed.Unread) == 0 {
		return parsed, nil
	}
	for i := range parsed.Unread {
		unread := &parsed.Unread[i]
		unread.Path = otlp.SourceName
		if !unread.Time.IsPlausible() {
			unread.Time = usage.NewInstant(time.Now())
		}
	}
	h.saveMu.Lock()
	defer h.saveMu.Unlock()
	if err := h.save(parsed.ParseResult); err != nil {
		return otlp.Body{}, &httpError{http.StatusServiceUnavailable, "the usage could not be stored; send it again"}
	}
	return parsed, nil
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, *httpError) {
	content := http.MaxBytesReader(w, r.Body, maxBodyBytes)
	if !isGRPC(r) {
		return readContent(w, content, r.Header.Get("Content-Encoding"))
	}
	frame, failure := readContent(w, content, "")
	if failure != nil {
		return nil, failure
	}
	return decodeFrame(w, frame, r.Header.Get("Grpc-Encoding"))
}

// readContent returns all of content, decompressed according to encoding.
func readContent(w http.ResponseWriter, content io.Reader, encoding string) ([]byte, *httpError) {
	switch strings.ToLower(encoding) {
	case "", "identity":
	case "gzip":
		inflated, err := gzip.NewReader(content)
		if err != nil {
			return nil, &httpError{http.StatusBadRequest, "the body is not gzip"}
		}
		content = http.MaxBytesReader(w, inflated, maxBodyBytes)
	default:
		return nil, &httpError{http.StatusUnsupportedMediaType, "send the body uncompressed or as gzip"}
	}
	body, err := io.ReadAll(content)
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return nil, newTooLargeError()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, &httpError{http.StatusServiceUnavailable, "timed out reading the body; send it again"}
	}
	if err != nil {
		return nil, &httpError{http.StatusBadRequest, "the body is truncated or corrupt"}
	}
	return body, nil
}
