// Package model finds a language model's files and reads its settings. It builds the graph of a safetensors checkpoint
// or a GGUF file, either over the mapped files to run it, or with weights of its own to write it as ONNX.
package model

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
)

// Choice picks one of a folder's models, and says how to run it. The zero value takes the folder's ONNX model, or else
// its checkpoint in fp16, or else its one GGUF file.
type Choice struct {
	// Variant picks model_VARIANT.onnx, NAME-VARIANT.gguf or a folder of that name.
	Variant string
	// Precision picks the checkpoint, or is that of a GGUF file's activations. It is "fp32", "fp16", "bf16", "int8", "int4",
	// "int4-mixed" or "int4-plain".
	Precision string
	// Adapter is the folder of a PEFT LoRA adapter to merge. One that lies beside the checkpoint needn't be named.
	Adapter string
}

func (c Choice) check() { precisionNamed(c.Precision) }

// Model is a language model whose files have been found and checked. Close it, unless Graph has taken it over.
type Model struct {
	Kind Kind `json:"kind"`
	// Path is the main file, and Dir the folder of the configuration.
	Path string `json:"path"`
	Dir  string `json:"dir"`
	// Files lists all that the model is read from.
	Files    []string `json:"files"`
	Settings Settings `json:"-"`

	choice Choice
	// small holds the configs and the tokenizer by name, each as it was when first read.
	small map[string][]byte
	// stamps says what each file of weights was like before it was mapped.
	stamps map[string]string
	arch   *architecture
	source *source
	gguf   *ggufFile
	// graph owns the mapped files. It has no nodes until they are built.
	graph *onnx.Model
}

// Open finds the model at a path, which is a folder or a file, and reads its configuration in dir or beside it.
// Of a checkpoint's config.json it reads only that, to see that it is supported or to give it random weights.
func Open(where, dir string, choice Choice) (*Model, error) {
	m := &Model{choice: choice, small: map[string][]byte{}, stamps: map[string]string{}, graph: onnx.NewModel("")}
	if err := status.Attempt(func() { m.open(where, dir) }); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Model) open(where, dir string) {
	m.choice.check()
	m.Path = find(where, dir, m.choice)
	if kindOf(m.Path) == Adapter {
		m.choice.Adapter = filepath.Dir(m.Path)
		m.Path = findBase(m.choice.Adapter)
	}
	m.Kind, m.Dir = kindOf(m.Path), cmp.Or(dir, configDir(m.Path))
	if !exists(m.Dir) {
		status.Throw(status.NoSuchFile, "%s: the folder of the configuration doesn't exist", m.Dir)
	}
	if m.Kind == ONNX && hasGGUFMagic(m.Path) { // Some programs keep their models under names with no ending.
		m.Kind = GGUF
	}
	if beside := filepath.Dir(m.Path); m.Kind == Checkpoint && m.choice.Adapter == "" &&
		(exists(beside, adapterConfigFile) || exists(beside, adapterFile)) {
		m.choice.Adapter = beside
	}
	switch {
	case m.choice.Adapter != "" && m.Kind != Checkpoint:
		invalid("%s: a LoRA adapter can be merged only into a safetensors checkpoint", m.Path)
	case m.Kind == ONNX && m.choice.Precision != "":
		invalid("%s: a precision applies to a checkpoint, not to an ONNX file", m.Path)
	case m.Kind == GGUF:
		m.openGGUF(dir != "")
		return
	}
	m.readCompanions()
	m.Settings = m.readSettings()
	if m.Kind == ONNX {
		m.Files = append(m.Files, m.Path)
		if exists(embeddingBeside(m.Path)) {
			m.Files = append(m.Files, embeddingBeside(m.Path))
		}
		return
	}
	m.arch = m.readArchitecture()
	m.Settings.HeadSize, m.Settings.ContextLength = m.arch.headSize, m.arch.context
	if m.Kind == Checkpoint {
		m.openCheckpoint()
	}
}

// Close unmaps the files.
func (m *Model) Close() { m.graph.Close() }

// Graph returns the model to run, which takes the files over. A checkpoint that is to be quantised is converted once,
// into cacheDir, or in memory if that is empty.
func (m *Model) Graph(ctx context.Context, cacheDir string) (graph *onnx.Model, err error) {
	err = status.Attempt(func() {
		switch {
		case m.Kind == Config:
			status.Throw(status.NoSuchFile, "%s is a configuration, not a model; give its folder", m.Path)
		case m.Kind == ONNX:
			graph = openDecoder(m.Path)
		case m.quantises() && cacheDir != "":
			graph = must(onnx.Open(m.cached(ctx, cacheDir)))
		case m.quantises():
			graph = m.convertInMemory(ctx)
		default:
			graph = m.inPlace(precisionNamed(m.choice.Precision), false)
			graph.Metadata[precisionKey] = m.choice.Precision
		}
	})
	if err != nil || graph != m.graph {
		m.Close()
	}
	return graph, err
}

func (m *Model) quantises() bool {
	return m.Kind != Config && precisionNamed(m.choice.Precision).bits > 0
}

// find returns the main file.
func find(where, dir string, choice Choice) string {
	info, err := os.Stat(where)
	switch {
	case err != nil:
		status.Throw(status.NoSuchFile, "%w", err)
	case !info.IsDir() && choice.Variant != "":
		invalid("%s: a variant applies to a folder or a repository, not to one file", where)
	case !info.IsDir():
		return where
	}
	files := newListing(list(where, ".", choice.Variant))
	defer onnx.Locate(func() string { return where })
	return filepath.Join(where, files.choose(choice, func(inner string) string {
		var genai genaiConfig
		file := filepath.Join(cmp.Or(dir, filepath.Join(where, inner)), genaiFile)
		parseJSON(file, readSmall(file), &genai)
		if name := genai.Model.Decoder.Filename; name != "" && !filepath.IsLocal(name) {
			invalid("%s names the model %q, which is outside its folder", genaiFile, name)
		}
		return genai.Model.Decoder.Filename
	}))
}

// list goes as deep as repositories keep their models, and only where dir has no model of its own that will be chosen.
func list(root, dir, variant string) (names []string) {
	const deepest, most = 3, 100_000
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil && dir == "." {
		status.Throw(status.NoSuchFile, "%w", err)
	}
	var folders []string
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if info, err := os.Stat(filepath.Join(root, name)); err != nil || !info.IsDir() {
			names = append(names, name)
		} else if !strings.HasPrefix(entry.Name(), ".") && strings.Count(name, "/") < deepest {
			folders = append(folders, name)
		}
	}
	settled := variant == "" && slices.ContainsFunc(names, func(name string) bool { return kindOf(name) == Checkpoint || kindOf(name) == GGUF })
	for _, folder := range folders {
		if len(names) < most && (!settled || folder == "onnx") {
			names = append(names, list(root, folder, variant)...)
		}
	}
	return names
}

// configDir allows for Hugging Face repositories, which keep their models in a folder and the configuration above it.
func configDir(file string) string {
	dir := filepath.Dir(file)
	absolute, err := filepath.Abs(dir)
	if err != nil || filepath.Base(absolute) != "onnx" || exists(dir, genaiFile) || exists(dir, configFile) {
		return dir
	}
	return filepath.Dir(absolute)
}

func (m *Model) readCompanions() {
	for _, name := range companions {
		file := filepath.Join(m.Dir, name)
		switch adapter := m.choice.Adapter; {
		case name == configFile && m.Kind == Config:
			file = m.Path
		case name == adapterConfigFile && adapter == "":
			continue
		case name == adapterConfigFile, adapter != "" && adapterBrings(adapter, name):
			file = filepath.Join(adapter, name)
		}
		if data := readSmall(file); data != nil {
			m.small[name], m.Files = data, append(m.Files, file)
		}
	}
}

// mapFile returns the content of a file of weights.
func (m *Model) mapFile(file string) []byte {
	m.stamps[file], m.Files = stampOf(file), append(m.Files, file)
	data, err := m.graph.MapFile(file)
	if err != nil && !errors.Is(err, fs.ErrPermission) && !exists(file) {
		status.Throw(status.NoSuchFile, "%w; download all of the model's files", err)
	}
	status.Check(err)
	return data
}

func exists(parts ...string) bool {
	_, err := os.Stat(filepath.Join(parts...))
	return err == nil
}

func must[T any](value T, err error) T {
	status.Check(err)
	return value
}

func invalid(format string, args ...any) { status.Throw(status.InvalidArgument, format, args...) }

func unsupported(format string, args ...any) { status.Throw(status.NotImplemented, format, args...) }

func damaged(format string, args ...any) {
	status.Throw(status.InvalidProtobuf, format+"; download the file again", args...)
}
