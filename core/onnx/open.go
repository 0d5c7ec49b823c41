package onnx

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/ort-cl/ort_cl/core/status"
)

// Open reads a model file. It and its external data stay mapped until Close, unless they are small.
func Open(path string) (*Model, error) {
	r := &reader{files: filesBeside(path)}
	data, err := r.files.open(path)
	if err != nil {
		return nil, err
	}
	model, err := r.finish(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return model, nil
}

// Parse reads a model from memory, which must stay unchanged while the model is in use. External data is looked for
// in externalDir, and is an error if that is empty.
func Parse(data []byte, externalDir string) (*Model, error) {
	return newReader(externalDir).finish(data)
}

// NewModel returns an empty model, to be filled from the graph that another runtime has read from path.
func NewModel(path string) *Model { return newModel(filesBeside(path)) }

func newModel(files *files) *Model {
	return &Model{Opsets: map[string]int{}, Functions: map[Operator]*Function{}, Metadata: map[string]string{}, files: files}
}

// MapExternal returns a part of a file in the model's folder, which stays mapped until Close. It throws.
func (m *Model) MapExternal(location string, offset, size int) []byte {
	return m.files.read(external{location: location, offset: strconv.Itoa(offset)}, size)
}

// MapFile returns the whole of any file, which stays mapped until Close.
func (m *Model) MapFile(path string) ([]byte, error) {
	data, err := m.files.open(path)
	if isLFSPointer(data) {
		return nil, status.Errorf(status.InvalidProtobuf, "%s: %s", path, lfsPointer)
	}
	return data, err
}

// TakeFiles makes another model's mapped files this one's, to check and to close.
func (m *Model) TakeFiles(other *Model) {
	m.files.mappings, other.files.mappings = append(m.files.mappings, other.files.mappings...), nil
}

// DetachSmall copies the small initialisers out of the mapped files, as the reader does.
func (m *Model) DetachSmall() {
	for _, t := range m.Graph.Initializers {
		t.Data = detached(t.Data)
	}
}

// ExternalFiles lists the files of external data, relative to the model's folder.
func (m *Model) ExternalFiles() []string { return slices.Sorted(maps.Keys(m.files.byPath)) }

// CheckFiles reports a mapped file that may have been rewritten. What is read from one counts only if this passes afterwards.
func (m *Model) CheckFiles() error {
	if m.files == nil {
		return nil
	}
	return m.files.check()
}

// Close unmaps the model's files. Its tensors must not be read afterwards.
func (m *Model) Close() {
	if m.files != nil {
		m.files.close()
	}
}

func (r *reader) finish(data []byte) (model *Model, err error) {
	err = status.Attempt(func() {
		if len(data) == 0 {
			status.Throw(status.InvalidProtobuf, "the model is empty; download or export it again")
		}
		rejectImpostor(data)
		model = r.model(data)
	})
	if changed := r.files.check(); changed != nil {
		err = changed
	}
	if err != nil {
		r.files.close()
		return nil, err
	}
	return model, nil
}

const lfsPointer = "this is a Git LFS pointer, not the file it stands for; run `git lfs pull`, or download the file itself"

func isLFSPointer(data []byte) bool { return bytes.HasPrefix(data, []byte("version https://git-lfs")) }

// rejectImpostor names the files that are often saved in a model's place. None begins as a ModelProto can.
func rejectImpostor(data []byte) {
	text := bytes.TrimLeft(bytes.TrimPrefix(data[:min(len(data), 256)], []byte("\xef\xbb\xbf")), " \t\r\n")
	var reason string
	switch {
	case isLFSPointer(text):
		reason = lfsPointer
	case bytes.HasPrefix(text, []byte("<")):
		reason = "this is a web page, not an ONNX model; download the raw file (on Hugging Face, /resolve/ in place of /blob/)"
	case bytes.HasPrefix(text, []byte("{")):
		reason = "this is JSON, not an ONNX model; it may be a server's error message, or a configuration file"
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		reason = "this is a zip archive, such as a PyTorch checkpoint, not an ONNX model; unpack or export it"
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		reason = "this is a gzip archive, not an ONNX model; unpack it"
	case bytes.HasPrefix(data, []byte("GGUF")):
		reason = "this is a GGUF file, not an ONNX model; a generator, `ort-cl generate` and `ort-cl chat` run it"
	case len(data) > 10 && string(data[4:10]) == "\x00\x00\x00\x00{\"":
		reason = "this is a safetensors checkpoint, not an ONNX model; give its folder to a generator, or to `ort-cl convert`"
	case len(data) > 8 && string(data[4:8]) == "ORTM":
		reason = "this is in ONNX Runtime's own .ort format; use the .onnx file that it was made from"
	default:
		return
	}
	status.Throw(status.InvalidProtobuf, "%s", reason)
}
