package onnx

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// ValueInfo is a value's name and declared type.
type ValueInfo struct {
	Name string
	Type Type
}

// TypeKind says what sort of value a Type describes.
type TypeKind int

// The sorts of value. One whose type isn't declared is a tensor of undefined elements and unknown rank.
const (
	TensorType TypeKind = iota
	SequenceType
	OptionalType
	MapType
)

// Type is a declared type.
type Type struct {
	Kind TypeKind
	// Elem is a tensor's element type, or a map's key type.
	Elem tensor.DType
	// Shape means nothing without HasShape, which tells a scalar from a tensor of unknown rank.
	Shape    []Dim
	HasShape bool
	// Inner is what a sequence, an optional or a map holds.
	Inner *Type
}

// Dim is a declared dimension.
type Dim struct {
	// Size is -1 when unknown.
	Size int
	Name string
}

func (d Dim) String() string {
	switch {
	case d.Size >= 0:
		return strconv.Itoa(d.Size)
	case d.Name != "":
		return d.Name
	}
	return "?"
}

// String returns text such as "float32 [batch,3,224,224]".
func (t Type) String() string {
	switch {
	case t.Kind == SequenceType:
		return fmt.Sprintf("sequence of %v", t.Inner)
	case t.Kind == OptionalType:
		return fmt.Sprintf("optional %v", t.Inner)
	case t.Kind == MapType:
		return fmt.Sprintf("map from %v to %v", t.Elem, t.Inner)
	case !t.HasShape:
		return t.Elem.String()
	}
	dims := make([]string, len(t.Shape))
	for i, dim := range t.Shape {
		dims[i] = dim.String()
	}
	return fmt.Sprintf("%v [%s]", t.Elem, strings.Join(dims, ","))
}

func (r *reader) valueInfo(message []byte) (info ValueInfo) {
	r.countEntry()
	defer Locate(func() string { return fmt.Sprintf("value %q", info.Name) })
	for f := range fields(message) {
		switch f.number {
		case 1:
			info.Name = f.text()
		case 2:
			info.Type = *r.valueType(f.bytes())
		}
	}
	return info
}

func (r *reader) valueType(message []byte) *Type {
	defer r.nest()()
	result := &Type{}
	for f := range fields(message) {
		switch f.number {
		case 1, 8: // A sparse tensor is described like a dense one.
			result = tensorType(f.bytes())
		case 4:
			result = r.containerType(SequenceType, f.bytes())
		case 5:
			result = r.containerType(MapType, f.bytes())
		case 9:
			result = r.containerType(OptionalType, f.bytes())
		}
	}
	return result
}

func (r *reader) containerType(kind TypeKind, message []byte) *Type {
	result := &Type{Kind: kind, Inner: &Type{}}
	for f := range fields(message) {
		switch {
		case kind == MapType && f.number == 1:
			result.Elem = tensor.DType(f.integer())
		case kind == MapType && f.number == 2, f.number == 1:
			result.Inner = r.valueType(f.bytes())
		}
	}
	return result
}

func tensorType(message []byte) *Type {
	result := &Type{}
	for f := range fields(message) {
		switch f.number {
		case 1:
			result.Elem = tensor.DType(f.integer())
		case 2:
			result.Shape, result.HasShape = declaredShape(f.bytes()), true
		}
	}
	return result
}

func declaredShape(message []byte) (shape []Dim) {
	var known []int
	for entry := range fields(message) {
		if entry.number != 1 {
			continue
		}
		if len(shape) == MaxRank {
			status.Throw(status.InvalidGraph, "its rank is above the limit of %d", MaxRank)
		}
		dim := Dim{Size: -1}
		for f := range fields(entry.bytes()) {
			switch f.number {
			case 1: // Some exporters write a negative size for an unknown one.
				dim.Size = max(int(f.integer()), -1)
			case 2:
				dim.Name = f.text()
			}
		}
		shape = append(shape, dim)
		if dim.Size >= 0 {
			known = append(known, dim.Size)
		}
	}
	checkShape(known)
	return shape
}
