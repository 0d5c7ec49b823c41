package model

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// A stored is a tensor in a file.
type stored struct {
	name, file string
	// Type is undefined for GGUF's blocks, whose format is in blocks, and for a type that is unknown.
	tensor.Tensor
	blocks string
	// typeName is the file's own word for the type.
	typeName string
	used     bool
}

func (s *stored) String() string { return fmt.Sprintf("%s: tensor %q", s.file, s.name) }

func (s *stored) isFloat() bool { return s.Type.IsFloat() && s.Type.Bits() >= 16 }

// want checks a tensor against what the configuration implies.
func (s *stored) want(fits bool, what string, shape ...int) *stored {
	if !fits || !slices.Equal(s.Shape, shape) {
		invalid("%v is %s %v, but the configuration implies %s of shape %v", s, s.typeName, s.Shape, what, shape)
	}
	return s
}

func (s *stored) floats(shape ...int) []float32 {
	s.want(s.isFloat(), "floats", shape...)
	values := make([]float32, s.Len())
	decodeFloats(s.Type, s.Data, values)
	return values
}

// A naming gives a family's or a format's names for Llama's layers, and for its modules or single tensors. An expert's
// number is written *.
type naming struct {
	layers  string
	modules map[string]string
}

// renaming returns a naming that keeps Llama's name for the layers.
func renaming(modules map[string]string) *naming { return &naming{"model.layers.", modules} }

var (
	tensorName   = regexp.MustCompile(`^(?:model\.layers\.(\d+\.))?(.*)(\.\w+)$`)
	layerPrefix  = regexp.MustCompile(`^.*?\.\d+\.`)
	expertNumber = regexp.MustCompile(`\.\d+\.`)
)

func (n *naming) translate(name string) string {
	parts := tensorName.FindStringSubmatch(name)
	layer, number, module := parts[1], expertNumber.FindString(parts[2]), expertNumber.ReplaceAllString(parts[2], ".*.")
	translated := strings.Replace(cmp.Or(n.modules[module+parts[3]], cmp.Or(n.modules[module], module)+parts[3]), ".*.", number, 1)
	if layer == "" {
		return translated
	}
	return n.layers + layer + translated
}

// A source holds the tensors of a model's files, and hands them out by their names in transformers' Llama.
type source struct {
	where   string
	tensors map[string]*stored
	// nameInFiles gives the name that the files use.
	nameInFiles func(name string) string
	// packing is how quantised matrices lie in words, if any do.
	packing packing
	adapter *adapter
	// byColumns says that the layers' matrices are transposed.
	byColumns bool
	// unused, if set, is why any tensor that the graph has no use for is refused. Nothing else would show that a part is missing.
	unused string
}

func newSource(where string) *source {
	return &source{where: where, tensors: map[string]*stored{}, nameInFiles: func(name string) string { return name }}
}

func (s *source) add(t *stored) { s.addAs(t.name, t) }

func (s *source) addAs(name string, t *stored) {
	if earlier := s.tensors[name]; earlier != nil {
		damaged("%v is in %s too", t, earlier.file)
	}
	s.tensors[name] = t
}

// spell looks for each tensor under every name that transformers has given it. own may be nil.
func (s *source) spell(own *naming) {
	s.nameInFiles = func(name string) string {
		// Lately transformers can also save a family under Llama's names.
		names := []string{name}
		if own != nil {
			names = []string{own.translate(name), name}
		}
		for _, name := range names {
			// Models with a vision half nest the text half's names, and those saved without a head drop a level.
			inner := strings.TrimPrefix(name, "model.")
			for _, spelling := range []string{name, "language_model." + name, "model.language_model." + inner, "transformer." + inner, inner} {
				if s.tensors[spelling] != nil {
					return spelling
				}
			}
		}
		return names[0]
	}
}

func (s *source) find(name string) *stored {
	if s.adapter != nil && s.adapter.tensors.find(name) != nil {
		return s.adapter.tensors.find(name)
	}
	return s.tensors[s.nameInFiles(name)]
}

func (s *source) get(name string) *stored {
	t := s.find(name)
	if t == nil {
		invalid("%s: has no tensor %q; is a file missing, or the configuration another model's?", s.where, s.nameInFiles(name))
	}
	t.used = true
	if replaced := s.tensors[s.nameInFiles(name)]; replaced != nil {
		replaced.used = true
	}
	return t
}

// A part is some rows of the weight or the bias of a module, such as "model.layers.0.mlp.up_proj".
type part struct {
	module             string
	first, rows, total int
}

func whole(module string, rows int) part { return part{module, 0, rows, rows} }

func rowsOf(parts []part) (rows int) {
	for _, p := range parts {
		rows += p.rows
	}
	return rows
}

// vector returns parts of the tensors with a suffix, one after another.
func (s *source) vector(suffix string, parts ...part) (values []float32) {
	for _, p := range parts {
		values = append(values, s.get(p.module + suffix).floats(p.total)[p.first:][:p.rows]...)
	}
	return values
}

// array returns the elements of a small tensor, whose shape differs between formats.
func (s *source) array(name string, count int) []float32 {
	t := s.get(name)
	if t.Len() == count {
		return t.floats(t.Shape...)
	}
	return t.floats(count)
}

// A denseMatrix is a part of a matrix of floats, and of the change that an adapter makes to it.
type denseMatrix struct {
	*stored
	part
	change    *change
	byColumns bool
}

func (s *source) dense(p part, columns int) denseMatrix {
	t := s.get(p.module + ".weight")
	shape, byColumns := []int{p.total, columns}, s.byColumns && strings.HasPrefix(p.module, "model.layers.")
	if byColumns {
		slices.Reverse(shape)
	}
	return denseMatrix{t.want(t.isFloat(), "floats", shape...), p, s.adapter.change(p, columns), byColumns}
}

// read fills values from a place in the part.
func (m denseMatrix) read(row, column int, values []float32) {
	if m.byColumns {
		for i := range values {
			decodeFloats(m.Type, m.Data[m.Type.Bytes((column+i)*m.total+m.first+row):], values[i:i+1])
		}
	} else {
		decodeFloats(m.Type, m.Data[m.Type.Bytes((m.first+row)*m.Shape[1]+column):], values)
	}
	if m.change != nil {
		m.change.apply(row, column, values)
	}
}

// isParameter tells what was trained from the buffers that checkpoints also hold, and from GPTQ's biases of zeros.
func (s *stored) isParameter() bool {
	return strings.HasSuffix(s.name, ".weight") ||
		strings.HasSuffix(s.name, "_proj.bias") && slices.ContainsFunc(s.Data, func(b byte) bool { return b != 0 })
}

// checkUsed follows the building of a graph. A checkpoint may hold other networks, but no other parts in a layer.
func (s *source) checkUsed() {
	built := map[string]bool{}
	for name, t := range s.tensors {
		if layer := layerPrefix.FindString(name); t.used && layer != "" {
			built[layer] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.tensors)) {
		switch t := s.tensors[name]; {
		case t.used:
		case s.unused != "":
			unsupported("%v has no place in the model's graph; %s", t, s.unused)
		case built[layerPrefix.FindString(name)] && t.isParameter():
			unsupported("%v has no place in the model's graph; the checkpoint needs code of its own, or another %s", t, configFile)
		}
	}
	if s.adapter != nil {
		s.adapter.tensors.checkUsed()
	}
}
