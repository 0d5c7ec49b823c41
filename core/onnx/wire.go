package onnx

import (
	"errors"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ort-cl/ort_cl/core/status"
)

// field is one field of a protobuf message. The field numbers in this package are those of onnx.proto.
type field struct {
	number protowire.Number
	wire   protowire.Type
	varint uint64
	// data is the content of any field but a varint.
	data []byte
}

// fields yields a message's fields in order, and throws where it is malformed.
func fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for rest := message; len(rest) > 0; {
			var f field
			var size int
			f.number, f.wire, size = protowire.ConsumeTag(rest)
			rest = rest[consumed(size):]
			switch f.wire {
			case protowire.VarintType:
				f.varint, size = protowire.ConsumeVarint(rest)
			case protowire.BytesType:
				f.data, size = protowire.ConsumeBytes(rest)
			case protowire.Fixed32Type, protowire.Fixed64Type:
				size = consumed(protowire.ConsumeFieldValue(f.number, f.wire, rest))
				f.data = rest[:size]
			default:
				f.mismatch()
			}
			rest = rest[consumed(size):]
			// Without spare capacity, appending can't write into the file's bytes.
			f.data = f.data[:len(f.data):len(f.data)]
			if !yield(f) {
				return
			}
		}
	}
}

func consumed(size int) int {
	switch {
	case size >= 0:
	case errors.Is(protowire.ParseError(size), io.ErrUnexpectedEOF):
		status.Throw(status.InvalidProtobuf,
			"the data ends in the middle of a field: it is truncated, or isn't ONNX; download or export it again")
	default:
		status.Throw(status.InvalidProtobuf, "the data isn't valid protobuf: it is damaged, or isn't ONNX")
	}
	return size
}

func (f field) mismatch() {
	status.Throw(status.InvalidProtobuf,
		"field %d has the unexpected wire type %d: the data is damaged, or isn't ONNX", f.number, f.wire)
}

func (f field) expect(wire protowire.Type) field {
	if f.wire != wire {
		f.mismatch()
	}
	return f
}

func (f field) bytes() []byte  { return f.expect(protowire.BytesType).data }
func (f field) text() string   { return string(f.bytes()) }
func (f field) integer() int64 { return int64(f.expect(protowire.VarintType).varint) }

// integers yields the values of a repeated integer field, packed or not.
func (f field) integers() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		if f.wire == protowire.VarintType {
			yield(f.integer())
			return
		}
		for rest := f.bytes(); len(rest) > 0; {
			value, size := protowire.ConsumeVarint(rest)
			rest = rest[consumed(size):]
			if !yield(int64(value)) {
				return
			}
		}
	}
}

// fixed returns the bytes of a repeated field of values that are width bytes each, packed or not.
func (f field) fixed(width int) []byte {
	if f.wire == protowire.VarintType || len(f.data)%width != 0 {
		f.mismatch()
	}
	return f.data
}

// pair reads a StringStringEntryProto.
func (f field) pair() (key, value string) {
	for part := range fields(f.bytes()) {
		switch part.number {
		case 1:
			key = part.text()
		case 2:
			value = part.text()
		}
	}
	return key, value
}

// Locate, when deferred, puts a place in front of a thrown error's message.
func Locate(place func() string) {
	switch thrown := recover().(type) {
	case nil:
	case *status.Error:
		status.Throw(thrown.Code, "%s: %w", place(), thrown.Err)
	default:
		panic(thrown)
	}
}
