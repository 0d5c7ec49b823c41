package model

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
)

// formatVersion is in every converted model. Raise it whenever they change, so that cached ones are made again.
const formatVersion = 3

// Conversion holds the choices of Convert, beside the model's precision.
type Conversion struct {
	// Random gives a Config weights that are made from Seed. Its "int4" is "int4-plain", which compares with Q4_0.
	Random bool
	Seed   uint64
	// Observe, if set, calibrates int4.
	Observe Observer
}

// Convert writes the model, its tokenizer and its configs to the new folder out, and returns the model's path. out
// appears whole or not at all.
func (m *Model) Convert(ctx context.Context, out string, how Conversion) (string, error) {
	out, err := filepath.Abs(out)
	if err != nil {
		return "", err
	}
	err = status.Attempt(func() {
		m.checkConvertible(how)
		staged(ctx, out, func(dir string) { m.write(ctx, dir, how) })
	})
	return filepath.Join(out, onnxFile), withRemedy(err, "choose another folder")
}

func (m *Model) checkConvertible(how Conversion) {
	switch {
	case how.Random && m.Kind != Config, !how.Random && m.Kind != Checkpoint:
		invalid("%s: only a safetensors checkpoint can be converted, or a config.json given random weights", m.Path)
	case how.Observe != nil && (how.Random || precisionNamed(m.choice.Precision).bits != 4):
		invalid("calibration is for real weights and the precision int4")
	case !how.Random && m.source.packing.bits > 0:
		invalid("%s: the checkpoint is already quantised; run it as it is, or convert the original", m.Path)
	}
}

// convertedGraph builds the graph in model, and returns the jobs that make its matrices.
func (m *Model) convertedGraph(ctx context.Context, model *onnx.Model, how Conversion) []job {
	name := cmp.Or(m.choice.Precision, usualPrecision)
	if how.Random && name == "int4" {
		name = "int4-plain"
	}
	model.Metadata["ort_cl.format_version"], model.Metadata[precisionKey] = fmt.Sprint(formatVersion), name
	s := &converted{precision: precisionNamed(name), hidden: m.arch.hidden, filler: checkpointFiller{source: m.source}}
	switch {
	case how.Random:
		model.Metadata["ort_cl.random_seed"], s.filler = fmt.Sprint(how.Seed), randomFiller{how.Seed, m.arch.gainOffset, m.arch.mixture.count > 0}
	case how.Observe != nil:
		s.filler = checkpointFiller{m.source, m.calibrate(ctx, how.Observe)}
	}
	(&builder{architecture: m.arch, store: s, real: s.real}).build(model)
	if !how.Random {
		m.source.checkUsed()
	}
	return s.jobs
}

// Outline returns the graph that a Config would have with random weights. Its matrices have shapes and no data, which is
// enough to see which kernels it needs.
func (m *Model) Outline() (*onnx.Model, error) {
	model, how := onnx.NewModel(""), Conversion{Random: true}
	return model, status.Attempt(func() {
		m.checkConvertible(how)
		m.convertedGraph(context.Background(), model, how)
	})
}

func (m *Model) convertInMemory(ctx context.Context) *onnx.Model {
	m.checkConvertible(Conversion{})
	model := onnx.NewModel("")
	defer m.checkUnchanged()
	fillInMemory(ctx, m.convertedGraph(ctx, model, Conversion{}))
	return model
}

func (m *Model) write(ctx context.Context, dir string, how Conversion) {
	// A file that changes explains any other failure.
	defer m.checkUnchanged()
	model := onnx.NewModel("")
	jobs := m.convertedGraph(ctx, model, how)
	places := writeData(ctx, dir, model.Graph, jobs)
	put := func(name string, data []byte) {
		status.Check(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		status.Check(os.WriteFile(filepath.Join(dir, name), data, 0o666))
	}
	for _, name := range slices.Concat([]string{configFile, generationFile}, tokenizerFiles) {
		if m.small[name] != nil {
			put(name, m.small[name])
		}
	}
	put(genaiFile, m.describe())
	put(onnxFile, model.Encode(places))
}

// checkUnchanged keeps a conversion from mixing two checkpoints.
func (m *Model) checkUnchanged() {
	for file, stamp := range m.stamps {
		if stampOf(file) != stamp {
			invalid("%s was changed while it was being converted; convert it again", file)
		}
	}
}
