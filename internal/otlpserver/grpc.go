package otlpserver

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"net/url"
	"strconv"
)

// OTLP's three methods are unary, so net/http serves them: a request and a response are each one length-prefixed frame.
const (
	logsMethod    = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
	tracesMethod  = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
	metricsMethod = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"

	grpcType = "application/grpc"
	// frameHeaderBytes is the size of the compression flag and the big-endian length.
	frameHeaderBytes = 5
)

func isGRPC(r *http.Request) bool {
	mediaType := parseMediaType(r)
	return mediaType == grpcType || mediaType == grpcType+"+proto"
}

func isExportMethod(path string) bool {
	return path == logsMethod || path == tracesMethod || path == metricsMethod
}

// decodeFrame returns the message in frame. encoding applies if the frame is marked as compressed.
func decodeFrame(w http.ResponseWriter, frame []byte, encoding string) ([]byte, *httpError) {
	if len(frame) < frameHeaderBytes || int64(binary.BigEndian.Uint32(frame[1:])) != int64(len(frame)-frameHeaderBytes) {
		return nil, &httpError{http.StatusBadRequest, "the request is not one complete gRPC message"}
	}
	if frame[0] == 0 {
		return frame[frameHeaderBytes:], nil
	}
	return readContent(w, bytes.NewReader(frame[frameHeaderBytes:]), encoding)
}

func writeGRPCMessage(w http.ResponseWriter, message []byte) {
	w.Header().Set("Content-Type", grpcType)
	w.Header().Set("Trailer", "Grpc-Status")
	_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...))
	w.Header().Set("Grpc-Status", "0")
}

func writeGRPCFailure(w http.ResponseWriter, failure *httpError) {
	w.Header().Set("Content-Type", grpcType)
	w.Header().Set("Grpc-Accept-Encoding", "gzip")
	w.Header().Set("Grpc-Status", strconv.Itoa(toGRPCStatus(failure.status)))
	w.Header().Set("Grpc-Message", url.PathEscape(failure.message))
	w.WriteHeader(http.StatusOK)
}

// toGRPCStatus returns the gRPC code of an HTTP status. Clients retry only after unavailable.
func toGRPCStatus(status int) int {
	const invalidArgument, permissionDenied, resourceExhausted, unimplemented, unavailable = 3, 7, 8, 12, 14
	switch status {
	case http.StatusForbidden:
		return permissionDenied
	case http.StatusRequestEntityTooLarge:
		return resourceExhausted
	case http.StatusNotFound, http.StatusUnsupportedMediaType:
		return unimplemented
	case http.StatusServiceUnavailable:
		return unavailable
	}
	return invalidArgument
}
