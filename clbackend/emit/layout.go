package emit

import (
	"fmt"
	"strings"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// A Type is an OpenCL C type in local memory. One description gives a kernel its declaration, and the code that chooses
// the kernel's tiles its size.
type Type struct {
	name         string
	bytes, align int
	// keyword is "struct" or "union" for a type that has fields.
	keyword string
	fields  []Field
}

// A Field is a member of a struct or a union.
type Field struct {
	name    string
	element Type
	lengths []int
	// align, unless 0, is more than the element's own.
	align int
}

// Vector returns the type of width values that are computed as t.
func Vector(t tensor.DType, width int) Type {
	bytes := t.Compute().Bytes(width)
	return Type{name: TypeName(t, width), bytes: bytes, align: bytes}
}

// Floats returns the type of a vector of floats.
func Floats(width int) Type { return Vector(tensor.Float32, width) }

// The usual types.
var (
	Float, Float4 = Floats(1), Floats(4)
	Int           = Vector(tensor.Int32, 1)
	Uint, Uint4   = Vector(tensor.Uint32, 1), Vector(tensor.Uint32, 4)
)

// Field returns a field of the type, or with lengths an array of it: Float.Field("sums", 2, 8) is float sums[2][8].
func (t Type) Field(name string, lengths ...int) Field {
	return Field{name: name, element: t, lengths: lengths}
}

// AlignedTo returns the field with at least that alignment, in bytes.
func (f Field) AlignedTo(bytes int) Field {
	if bytes > f.element.align {
		f.align = bytes
	}
	return f
}

// Bytes returns the field's size.
func (f Field) Bytes() int {
	bytes := f.element.bytes
	for _, length := range f.lengths {
		bytes *= length
	}
	return bytes
}

// Struct returns a struct, which templates know by its name.
func Struct(name string, fields ...Field) Type { return compound("struct", name, fields) }

// Union is Struct for fields that share their memory.
func Union(name string, fields ...Field) Type { return compound("union", name, fields) }

// Shared returns the struct for a Kernel's Shared.
func Shared(fields ...Field) Type { return Struct("Shared", fields...) }

func compound(keyword, name string, fields []Field) Type {
	t := Type{name: name, align: 1, keyword: keyword, fields: fields}
	roundUp := func(bytes, align int) int { return (bytes + align - 1) / align * align }
	for _, f := range fields {
		start, align := 0, max(f.element.align, f.align, 1)
		if keyword == "struct" {
			start = roundUp(t.bytes, align)
		}
		t.bytes, t.align = max(t.bytes, start+f.Bytes()), max(t.align, align)
	}
	t.bytes = roundUp(t.bytes, t.align)
	return t
}

// Bytes returns the type's size, with its padding.
func (t Type) Bytes() int { return t.bytes }

// declaration returns the typedef of a struct or a union, after those of its fields. No two fields may have the same one.
func (t Type) declaration() string {
	if t.keyword == "" {
		return ""
	}
	var before, body strings.Builder
	for _, f := range t.fields {
		before.WriteString(f.element.declaration())
		fmt.Fprintf(&body, "  %s %s", f.element.name, f.name)
		for _, length := range f.lengths {
			fmt.Fprintf(&body, "[%d]", length)
		}
		if f.align > 0 {
			fmt.Fprintf(&body, " __attribute__((aligned(%d)))", f.align)
		}
		body.WriteString(";\n")
	}
	return fmt.Sprintf("%stypedef %s {\n%s} %s;\n", &before, t.keyword, &body, t.name)
}
