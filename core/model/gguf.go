package model

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/system"
)

// The limits of a GGUF file's header, beside maxTensors. The largest vocabularies have 500,000 merges.
const (
	maxKeys        = 1 << 12
	maxNameBytes   = 1 << 10
	maxListItems   = 1 << 21
	maxKeysBytes   = 128 << 20
	ggufMagic      = "GGUF"
	usualAlignment = 32
)

// ggufTypes names the types of tensor by their numbers. Those with a dash have been withdrawn.
var ggufTypes = strings.Fields(`F32 F16 Q4_0 Q4_1 - - Q5_0 Q5_1 Q8_0 Q8_1 Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K IQ2_XXS IQ2_XS IQ3_XXS
	IQ1_S IQ4_NL IQ3_S IQ2_S IQ4_XS I8 I16 I32 I64 F64 IQ1_M BF16 Q4_0_4_4 Q4_0_4_8 Q4_0_8_8 TQ1_0 TQ2_0 - - - MXFP4 NVFP4 Q1_0`)

// ggufValueTypes gives the types of metadata by their numbers. Lists are the sequences.
var ggufValueTypes = []tensor.DType{
	tensor.Uint8, tensor.Int8, tensor.Uint16, tensor.Int16, tensor.Uint32, tensor.Int32, tensor.Float32, tensor.Bool,
	tensor.String, tensor.Sequence, tensor.Uint64, tensor.Int64, tensor.Float64,
}

// A ggufFile has its metadata as tensors, of rank 1 for a list. Strings stay in Data, each after its length.
type ggufFile struct {
	keys    map[string]*tensor.Tensor
	tensors []*stored
}

func hasGGUFMagic(file string) bool {
	opened, err := system.OpenAtOnce(file)
	if err != nil {
		return false
	}
	defer opened.Close()
	start, _ := io.ReadAll(io.NewSectionReader(opened, 0, int64(len(ggufMagic))))
	return string(start) == ggufMagic
}

// A cursor reads a header. what names the thing being read, for an error.
type cursor struct {
	rest []byte
	what string
}

func (c *cursor) take(count uint64) []byte {
	if count > uint64(len(c.rest)) {
		damaged("%s runs past the end of the file, or past the header's limit of %d bytes", c.what, maxKeysBytes)
	}
	taken := c.rest[:count:count]
	c.rest = c.rest[count:]
	return taken
}

func (c *cursor) uint32() uint64 { return uint64(binary.LittleEndian.Uint32(c.take(4))) }
func (c *cursor) uint64() uint64 { return binary.LittleEndian.Uint64(c.take(8)) }
func (c *cursor) text() []byte   { return c.take(c.uint64()) }

func (c *cursor) atMost(count uint64, limit int, things string) int {
	if count > uint64(limit) {
		damaged("%s claims %d %s, and the limit is %d", c.what, count, things, limit)
	}
	return int(count)
}

func (c *cursor) name(kind string) string {
	c.what = "the name after " + c.what
	name := string(c.take(uint64(c.atMost(c.uint64(), maxNameBytes, "bytes"))))
	c.what = fmt.Sprintf("%s %q", kind, name)
	return name
}

func (c *cursor) valueType() tensor.DType {
	number := c.uint32()
	if number >= uint64(len(ggufValueTypes)) {
		damaged("%s has the unknown type %d", c.what, number)
	}
	return ggufValueTypes[number]
}

func (c *cursor) value() *tensor.Tensor {
	v := &tensor.Tensor{Type: c.valueType()}
	if v.Type == tensor.Sequence {
		v.Type = c.valueType()
		v.Shape = []int{c.atMost(c.uint64(), maxListItems, "items")}
	}
	switch start := c.rest; v.Type {
	case tensor.Sequence:
		unsupported("%s is a list of lists", c.what)
	case tensor.String:
		for range v.Len() {
			c.text()
		}
		v.Data = start[:len(start)-len(c.rest)]
	default:
		v.Data = c.take(uint64(v.Type.Bytes(v.Len())))
	}
	return v
}

func parseGGUF(file string, data []byte) *ggufFile {
	defer onnx.Locate(func() string { return file })
	if !bytes.HasPrefix(data, []byte(ggufMagic)) {
		damaged("not a GGUF file: it begins %q", data[:min(len(data), 16)])
	}
	header := data[:min(len(data), maxKeysBytes)]
	c := &cursor{header[len(ggufMagic):], "the header"}
	if version := c.uint32(); version != 2 && version != 3 {
		unsupported("its GGUF version is %d, and only little-endian files of versions 2 and 3 are supported", version)
	}
	g, tensors := &ggufFile{keys: map[string]*tensor.Tensor{}}, c.atMost(c.uint64(), maxTensors, "tensors")
	for range c.atMost(c.uint64(), maxKeys, "keys") {
		key := c.name("key")
		if g.keys[key] != nil {
			damaged("%s appears twice", c.what)
		}
		g.keys[key] = c.value()
	}
	var offsets, lengths []int
	for range tensors {
		t := &stored{name: c.name("tensor"), file: file}
		for range c.atMost(c.uint32(), 4, "dimensions") {
			t.Shape = slices.Insert(t.Shape, 0, int(c.uint64()))
		}
		lengths = append(lengths, t.setGGUFType(c.uint32()))
		g.tensors, offsets = append(g.tensors, t), append(offsets, int(c.uint64()))
	}
	alignment := g.integer("general.alignment", usualAlignment)
	if alignment <= 0 || alignment&(alignment-1) != 0 {
		damaged("general.alignment is %d, want a power of two", alignment)
	}
	data = data[min((len(header)-len(c.rest)+alignment-1)&-alignment, len(data)):]
	for i, t := range g.tensors {
		if offsets[i]%alignment != 0 {
			damaged("tensor %q is at offset %d, which isn't a multiple of %d", t.name, offsets[i], alignment)
		}
		t.Data = section(t.name, data, offsets[i], lengths[i])
	}
	checkApart(g.tensors, offsets)
	return g
}

// checkApart refuses tensors that share bytes, as one with a wrong type or shape would.
func checkApart(tensors []*stored, offsets []int) {
	order := make([]int, len(tensors))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return offsets[a] - offsets[b] })
	var last *stored
	end := 0
	for _, i := range order {
		if t := tensors[i]; len(t.Data) > 0 {
			if offsets[i] < end {
				damaged("tensors %q and %q overlap", last.name, t.name)
			}
			last, end = t, offsets[i]+len(t.Data)
		}
	}
}

// setGGUFType returns the tensor's size in bytes.
func (t *stored) setGGUFType(number uint64) int {
	t.typeName = fmt.Sprintf("number %d", number)
	if number < uint64(len(ggufTypes)) && ggufTypes[number] != "-" {
		t.typeName = ggufTypes[number]
	}
	count := checkedCount(t.name, t.Shape)
	if t.typeName == "F32" || t.typeName == "F16" || t.typeName == "BF16" {
		t.Type = safetensorsTypes[t.typeName]
		return t.Type.Bytes(count)
	}
	t.blocks = "gguf:" + strings.ToLower(t.typeName)
	length, bytes := lower.PackedBlock(t.blocks)
	switch {
	case length == 0:
		unsupported("tensor %q has the type %s, which isn't supported; choose another variant of the model, such as Q4_K_M", t.name, t.typeName)
	case len(t.Shape) == 0 || t.Shape[len(t.Shape)-1]%length != 0:
		damaged("tensor %q has the shape %v, but %s has blocks of %d", t.name, t.Shape, t.typeName, length)
	}
	return count / length * bytes
}

// scalar returns nil for a key that is absent.
func (g *ggufFile) scalar(key string, fits func(tensor.DType) bool, want string) *tensor.Tensor {
	v := g.keys[key]
	if v != nil && (len(v.Shape) > 0 || !fits(v.Type)) {
		unsupported("key %q is %v %v, want %s", key, v.Type, v.Shape, want)
	}
	return v
}

func (g *ggufFile) integer(key string, otherwise int) int {
	v := g.scalar(key, tensor.DType.IsInteger, "one integer")
	if v == nil {
		return otherwise
	}
	if v.Int(0) > math.MaxUint32 || v.Int(0) < math.MinInt32 {
		damaged("key %q is %d, which is out of range", key, v.Int(0))
	}
	return int(v.Int(0))
}

func (g *ggufFile) flag(key string, otherwise bool) bool {
	if v := g.scalar(key, func(t tensor.DType) bool { return t == tensor.Bool }, "true or false"); v != nil {
		return v.Int(0) != 0
	}
	return otherwise
}

func (g *ggufFile) real(key string, otherwise float64) float64 {
	v := g.scalar(key, tensor.DType.IsNumeric, "one number")
	if v == nil {
		return otherwise
	}
	if math.IsNaN(v.Float(0)) || math.IsInf(v.Float(0), 0) {
		damaged("key %q is %v", key, v.Float(0))
	}
	return v.Float(0)
}

func (g *ggufFile) text(key string) string {
	if v := g.scalar(key, func(t tensor.DType) bool { return t == tensor.String }, "one string"); v != nil {
		return texts(v)[0]
	}
	return ""
}

func texts(v *tensor.Tensor) []string {
	c, items := cursor{rest: v.Data}, make([]string, v.Len())
	for i := range items {
		items[i] = string(c.text())
	}
	return items
}
