package model

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The limits of one model's files. The largest real ones have 2 MB of header, 100,000 tensors and 200 files.
const (
	maxHeaderBytes = 16 << 20
	maxTensors     = 1 << 18
	maxFiles       = 1 << 10
)

var safetensorsTypes = map[string]tensor.DType{
	"F64": tensor.Float64, "F32": tensor.Float32, "F16": tensor.Float16, "BF16": tensor.BFloat16,
	"I64": tensor.Int64, "I32": tensor.Int32, "I8": tensor.Int8, "U8": tensor.Uint8,
}

// parseSafetensors returns the tensors of a file: the length of a JSON header, the header, and then the data.
func parseSafetensors(file string, data []byte) (tensors []*stored) {
	defer onnx.Locate(func() string { return file })
	if len(data) < 10 || data[8] != '{' {
		damaged("not a safetensors file")
	}
	length := binary.LittleEndian.Uint64(data)
	if length > maxHeaderBytes || int(length) > len(data)-8 {
		damaged("its header claims %d bytes, but the file has %d and the limit is %d", length, len(data), maxHeaderBytes)
	}
	var header map[string]json.RawMessage
	if err := json.Unmarshal(bytes.TrimRight(data[8:8+length], "\x00"), &header); err != nil {
		damaged("its header can't be read (%v)", err)
	}
	delete(header, "__metadata__")
	if len(header) > maxTensors {
		unsupported("it has %d tensors, and the limit is %d", len(header), maxTensors)
	}
	data = data[8+length:]
	var offsets []int
	for _, name := range slices.Sorted(maps.Keys(header)) {
		var entry struct {
			Type    string `json:"dtype"`
			Shape   []int  `json:"shape"`
			Offsets [2]int `json:"data_offsets"`
		}
		if err := json.Unmarshal(header[name], &entry); err != nil {
			damaged("tensor %q can't be read (%v)", name, err)
		}
		t, count := safetensorsTypes[entry.Type], checkedCount(name, entry.Shape)
		start, end := entry.Offsets[0], entry.Offsets[1]
		if start < 0 || end < start || t.Valid() && end-start != t.Bytes(count) {
			damaged("tensor %q is %s %v, which can't lie from byte %d to %d", name, entry.Type, entry.Shape, start, end)
		}
		offsets = append(offsets, start)
		tensors = append(tensors, &stored{
			name: name, file: file, typeName: entry.Type, Tensor: tensor.Tensor{Type: t, Shape: entry.Shape, Data: section(name, data, start, end-start)},
		})
	}
	checkApart(tensors, offsets)
	return tensors
}

func checkedCount(name string, shape []int) int {
	if len(shape) > onnx.MaxRank {
		damaged("tensor %q has %d dimensions", name, len(shape))
	}
	count := 1
	for _, size := range shape {
		if size < 0 || size > onnx.MaxElements/max(count, 1) {
			damaged("tensor %q can't have the shape %v", name, shape)
		}
		count *= size
	}
	return count
}

func section(name string, data []byte, start, length int) []byte {
	if start < 0 || start > len(data) || length > len(data)-start {
		damaged("tensor %q needs %d bytes at offset %d, but there are only %d: the file is truncated", name, length, start, len(data))
	}
	return data[start : start+length : start+length]
}

func (m *Model) openCheckpoint() {
	files := []string{m.Path}
	if strings.HasSuffix(m.Path, ".json") {
		files = m.shards()
	}
	s := newSource(filepath.Dir(m.Path))
	s.packing, s.byColumns = m.readPacking(), m.arch.storedByColumns
	for _, file := range files {
		for _, t := range parseSafetensors(file, m.mapFile(file)) {
			s.add(t)
		}
	}
	s.spell(families[m.arch.family].names)
	m.source = s
	if m.arch.gainsHaveOffset(s) {
		m.arch.gainOffset = 0
	}
	m.arch.tied = m.arch.tied && s.tie()
	if m.choice.Adapter != "" {
		s.adapter = m.openAdapter()
		m.adaptVocabulary()
	}
}

// gainsHaveOffset recognises Qwen3.5 as MLX saves it: with 1 added to the norms' gains, and its taps on another axis.
func (a *architecture) gainsHaveOffset(s *source) bool {
	layer := slices.IndexFunc(a.byLayer, func(l layer) bool { return l.mixer != attends })
	if layer < 0 {
		return false
	}
	t := s.find(fmt.Sprintf("model.layers.%d.linear_attn.conv1d.weight", layer))
	return t != nil && len(t.Shape) == 3 && t.Shape[1] > 1
}

// tie reports whether the head and the embedding are one matrix, given that the config says so. As in transformers,
// either may be the one that was saved, and two that differ stay apart.
func (s *source) tie() bool {
	embedding, head := s.find(embeddingModule+".weight"), s.find(headModule+".weight")
	switch {
	case head == nil:
		return s.find(headModule+".qweight") == nil && s.find(headModule+".weight_packed") == nil
	case embedding == nil && s.find(embeddingModule+".weight_packed") == nil:
		s.addAs(embeddingModule+".weight", head)
		return true
	}
	return embedding != nil && bytes.Equal(embedding.Data, head.Data)
}

func (m *Model) shards() (files []string) {
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	m.stamps[m.Path], m.Files = stampOf(m.Path), append(m.Files, m.Path)
	parseJSON(m.Path, readSmall(m.Path), &index)
	for _, name := range slices.Compact(slices.Sorted(maps.Values(index.Files))) {
		if !filepath.IsLocal(name) {
			invalid("%s: the shard %q is outside the checkpoint's folder", m.Path, name)
		}
		files = append(files, filepath.Join(filepath.Dir(m.Path), name))
	}
	if len(files) == 0 || len(files) > maxFiles {
		invalid("%s: its weight_map names %d files, want 1 to %d", m.Path, len(files), maxFiles)
	}
	return files
}
