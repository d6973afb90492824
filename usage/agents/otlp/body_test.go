package otlp_test

import (
	"encoding/binary"
	"strings"
	"testing"

	"majordomus/usage/agents/otlp"
)

func TestParse_RejectsTooManyElements(t *testing.T) {
	const records = 2_000_001
	body := []byte(strings.Repeat("\x12\x00", records))
	for _, tag := range []byte{0x12, 0x0a} {
		body = append(binary.AppendUvarint([]byte{tag}, uint64(len(body))), body...)
	}
	_, protobufErr := otlp.ParseProtobuf(body)
	_, jsonErr := otlp.ParseJSON([]byte(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[` + strings.Repeat("{},", records) + "{}]}]}]}"))
	for _, err := range []error{protobufErr, jsonErr} {
		if err == nil || !strings.Contains(err.Error(), "2,000,000 parts") {
			t.Error(err)
		}
	}
}
