package otlpserver

import (
	"encoding/binary"
	"encoding/json"
	"net/http"

	"majordomus/usage/agents/otlp"
)

// exportResponse is the JSON of an export response, or of a google.rpc.Status if it has Message.
type exportResponse struct {
	Message        string         `json:"message,omitempty"`
	PartialSuccess partialSuccess `json:"partialSuccess,omitzero"`
}

type partialSuccess struct {
	RejectedLogRecords int    `json:"rejectedLogRecords,omitzero,string"`
	RejectedSpans      int    `json:"rejectedSpans,omitzero,string"`
	ErrorMessage       string `json:"errorMessage"`
}

// writeSuccess acknowledges body in the request's encoding, with partial_success if some of it could not be parsed.
func writeSuccess(w http.ResponseWriter, r *http.Request, body otlp.Body) {
	var partial partialSuccess
	var message []byte
	if len(body.Unread) > 0 {
		const partialSuccessField, rejectedCountTag, errorMessageField = 1, 1 << 3, 2
		partial.ErrorMessage = "some usage could not be parsed: " + body.Unread[0].Reason
		rejectedCount := body.CountRejected()
		if body.HasSpans {
			partial.RejectedSpans = rejectedCount
		} else {
			partial.RejectedLogRecords = rejectedCount
		}
		fields := binary.AppendUvarint([]byte{rejectedCountTag}, uint64(rejectedCount))
		message = encodeField(partialSuccessField, append(fields, encodeField(errorMessageField, []byte(partial.ErrorMessage))...))
	}
	if isGRPC(r) {
		writeGRPCMessage(w, message)
		return
	}
	writeHTTPResponse(w, r, http.StatusOK, message, exportResponse{PartialSuccess: partial})
}

// writeFailure writes a google.rpc.Status with the message of failure, in the request's encoding.
func writeFailure(w http.ResponseWriter, r *http.Request, failure *httpError) {
	const messageField = 2
	switch {
	case isGRPC(r):
		writeGRPCFailure(w, failure)
		return
	case failure.status == http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	case failure.status == http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeHTTPResponse(w, r, failure.status, encodeField(messageField, []byte(failure.message)), exportResponse{Message: failure.message})
}

// writeHTTPResponse writes message if the request is in protobuf, and document otherwise.
func writeHTTPResponse(w http.ResponseWriter, r *http.Request, status int, message []byte, document exportResponse) {
	contentType := protobufType
	if parseMediaType(r) != protobufType {
		contentType = jsonType
		message, _ = json.Marshal(document) // It has only strings and integers.
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(message)
}

// encodeField returns a length-delimited protobuf field.
func encodeField(number byte, value []byte) []byte {
	const lengthDelimited = 2
	return append(binary.AppendUvarint([]byte{number<<3 | lengthDelimited}, uint64(len(value))), value...)
}
