// Package packed is a binary encoding for caches.
//
// The encoding has no type or field names, so only the build that wrote it can decode
// it. Decoded strings are substrings of the input, not copies. That makes decoding
// a large plan about twice as fast as with encoding/gob.
package packed

import (
	"encoding"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
)

// Encode encodes strings, integers and bools, and arrays, slices, maps, pointers and structs of those. A struct's fields must
// be exported, or it must marshal itself to and from binary. An interface decodes as nil. Encode panics on any other kind.
func Encode[T any](value T) []byte { return appendValue(nil, reflect.ValueOf(&value).Elem()) }

func appendValue(data []byte, v reflect.Value) []byte {
	kind := v.Kind()
	switch {
	case kind == reflect.Struct && isOpaque(v):
		marshaled, err := v.Interface().(encoding.BinaryMarshaler).MarshalBinary()
		if err != nil {
			panic(fmt.Sprintf("packed: cannot encode a %s: %v", v.Type(), err))
		}
		return append(binary.AppendUvarint(data, uint64(len(marshaled))), marshaled...)
	case kind == reflect.Array:
		for i := range v.Len() {
			data = appendValue(data, v.Index(i))
		}
		return data
	case kind == reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Fields also builds a StructField for each field, which is slower
			data = appendValue(data, v.Field(i))
		}
		return data
	case kind == reflect.String:
		if cap(data)-len(data) < v.Len()+binary.MaxVarintLen64 {
			data = slices.Grow(data, 2*len(data)+v.Len()) // append grows a large slice by only a quarter
		}
		return append(binary.AppendUvarint(data, uint64(v.Len())), v.String()...)
	case v.CanUint():
		return binary.AppendUvarint(data, v.Uint())
	case v.CanInt():
		return binary.AppendUvarint(data, uint64(v.Int()))
	case kind == reflect.Interface, (kind == reflect.Bool || kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && v.IsZero():
		return append(data, 0)
	case kind == reflect.Bool:
		return append(data, 1)
	case kind == reflect.Pointer:
		return appendValue(append(data, 1), v.Elem())
	case kind == reflect.Slice:
		data = binary.AppendUvarint(data, uint64(v.Len())+1)
		for i := range v.Len() {
			data = appendValue(data, v.Index(i))
		}
		return data
	case kind == reflect.Map:
		data = binary.AppendUvarint(data, uint64(v.Len())+1)
		for key, value := range v.Seq2() {
			data = appendValue(appendValue(data, key), value)
		}
		return data
	}
	panic("packed: cannot encode a " + v.Type().String())
}

func isOpaque(v reflect.Value) bool { return v.NumField() > 0 && !v.Field(0).CanInterface() }

// Decode decodes the result of [Encode]. ok is false if data is truncated or has trailing bytes.
func Decode[T any](data string) (value T, ok bool) {
	d := decoder{remaining: data}
	d.decodeValue(reflect.ValueOf(&value).Elem())
	if d.hasFailed || d.remaining != "" {
		return *new(T), false
	}
	return value, true
}

// decoder yields zero values after its first failure.
type decoder struct {
	remaining string
	hasFailed bool
}

// checkLength fails if length exceeds the remaining bytes, because every element takes at least one.
func (d *decoder) checkLength(length uint64) int {
	if length > uint64(len(d.remaining)) {
		*d = decoder{hasFailed: true}
		return 0
	}
	return int(length)
}

func (d *decoder) decodeValue(v reflect.Value) {
	if v.Kind() == reflect.Array {
		for i := range v.Len() {
			d.decodeValue(v.Index(i))
		}
		return
	}
	if v.Kind() == reflect.Struct && !isOpaque(v) {
		for i := range v.NumField() { //nolint:modernize // Fields also builds a StructField for each field, which is slower
			d.decodeValue(v.Field(i))
		}
		return
	}
	// Every other kind starts with a varint, which is 0 for the zero value.
	number, varintLength := binary.Uvarint([]byte(d.remaining[:min(len(d.remaining), binary.MaxVarintLen64)]))
	if varintLength <= 0 {
		*d = decoder{hasFailed: true}
		return
	}
	d.remaining = d.remaining[varintLength:]
	if number == 0 {
		return
	}
	switch v.Kind() {
	case reflect.String:
		length := d.checkLength(number)
		v.SetString(d.remaining[:length])
		d.remaining = d.remaining[length:]
	case reflect.Struct:
		length := d.checkLength(number)
		d.hasFailed = d.hasFailed || v.Addr().Interface().(encoding.BinaryUnmarshaler).UnmarshalBinary([]byte(d.remaining[:length])) != nil
		d.remaining = d.remaining[length:]
	case reflect.Map:
		length := d.checkLength(number - 1)
		v.Set(reflect.MakeMapWithSize(v.Type(), length))
		for range length {
			key := reflect.New(v.Type().Key()).Elem()
			value := reflect.New(v.Type().Elem()).Elem()
			d.decodeValue(key)
			d.decodeValue(value)
			v.SetMapIndex(key, value)
		}
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		v.SetUint(number)
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		v.SetInt(int64(number))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decodeValue(v.Elem())
	case reflect.Slice:
		length := d.checkLength(number - 1)
		v.Grow(max(length, 1)) // keeps an empty slice non-nil
		v.SetLen(length)
		for i := range length {
			d.decodeValue(v.Index(i))
		}
	}
}
