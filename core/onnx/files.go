package onnx

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/system"
)

// files maps a model's files, each once, and keeps external data inside the model's folder.
type files struct {
	dir string
	// modelDir is where the model file really is, which differs from dir when the file is a link.
	modelDir string
	byPath   map[string][]byte
	mappings []*mapping
}

// Files up to this size are copied, so that a program may save another model over one that it has loaded.
const largestCopied = 16 << 20

// external is where a tensor's data is, as the model spells it.
type external struct{ location, offset, length string }

func newFiles(dir string) *files { return &files{dir: dir, byPath: map[string][]byte{}} }

func filesBeside(model string) *files {
	s := newFiles(filepath.Dir(model))
	if target, err := resolve(model); err == nil && model != "" {
		s.modelDir = filepath.Dir(target)
	}
	return s
}

func (s *files) open(path string) ([]byte, error) {
	// O_NONBLOCK keeps a named pipe from blocking the open for ever.
	file, err := system.OpenAtOnce(path)
	if err != nil {
		return nil, fileError(err)
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() && info.Size() > largestCopied {
		var m *mapping
		if m, err = newMapping(file, info); err == nil {
			s.mappings = append(s.mappings, m)
			return m.data, nil
		}
	}
	defer file.Close()
	switch {
	case err != nil:
		return nil, fileError(err)
	case info.IsDir():
		return nil, status.Errorf(status.NoSuchFile, "%s is a folder, not a file", path)
	case !info.Mode().IsRegular():
		return nil, status.Errorf(status.NoSuchFile, "%s is not a regular file", path)
	}
	return readWhole(file, info)
}

func readWhole(file *os.File, info fs.FileInfo) ([]byte, error) {
	data := make([]byte, info.Size())
	_, readErr := io.ReadFull(file, data)
	now, err := file.Stat()
	if err == nil && !looksAlike(now, info) {
		return nil, changedError(file.Name())
	}
	if err = cmp.Or(readErr, err); err != nil {
		return nil, fileError(&fs.PathError{Op: "read", Path: file.Name(), Err: err})
	}
	return data, nil
}

func (s *files) check() error {
	for _, m := range s.mappings {
		if !m.isIntact() {
			return changedError(m.path)
		}
	}
	return nil
}

func fileError(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, system.ErrNotFolder):
		return status.Errorf(status.NoSuchFile, "%w", err)
	case errors.Is(err, system.ErrNoMemory):
		return status.Errorf(status.OutOfMemory, "%w", err)
	}
	return status.Errorf(status.Fail, "%w", err)
}

func (s *files) close() {
	for _, m := range s.mappings {
		if err := m.close(); err != nil {
			status.Logf(status.Warning, "unmapping a model file: %v", err)
		}
	}
	s.mappings = nil
}

// read returns the size bytes of a tensor's external data.
func (s *files) read(where external, size int) []byte {
	data := s.named(where.location)
	offset := byteCount("offset", where.offset, 0)
	if length := byteCount("length", where.length, size); length != size && length != 0 {
		status.Throw(status.InvalidGraph, "its external data is %d bytes long, but its type and shape need %d", length, size)
	}
	if offset > len(data) || size > len(data)-offset {
		status.Throw(status.InvalidProtobuf,
			"it needs %d bytes at offset %d of %q, which has only %d: that file is truncated; download it again",
			size, offset, where.location, len(data))
	}
	return detached(data[offset : offset+size : offset+size])
}

func byteCount(key, text string, absent int) int {
	if text == "" {
		return absent
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 {
		status.Throw(status.InvalidGraph, "its external data's %s, %q, is not a number of bytes", key, text)
	}
	return count
}

func (s *files) named(location string) []byte {
	// Models exported on Windows may separate folders with backslashes.
	relative := filepath.Clean(strings.ReplaceAll(location, `\`, "/"))
	if data, ok := s.byPath[relative]; ok {
		return data
	}
	switch {
	case location == "":
		status.Throw(status.InvalidGraph, "its external data has no location")
	case !filepath.IsLocal(relative):
		status.Throw(status.InvalidGraph,
			"its external data %q is outside the model's folder; the location must be relative, and stay inside", location)
	case s.dir == "":
		status.Throw(status.InvalidArgument,
			"its data is in the file %q, but the model came from memory; load it by its path, or give its folder", location)
	}
	target, err := resolve(filepath.Join(s.dir, relative))
	if err != nil {
		status.Throw(status.CodeOf(fileError(err)), "%w; keep the external data file %q beside the model", err, location)
	}
	if !s.permits(target) {
		status.Throw(status.InvalidGraph,
			"its external data %q is a link to %s, outside the model's folder; put the file itself there", location, target)
	}
	data, err := s.open(target)
	if err != nil {
		panic(err)
	}
	if isLFSPointer(data) {
		status.Throw(status.InvalidProtobuf, "external data %q: %s", location, lfsPointer)
	}
	s.byPath[relative] = data
	return data
}

// permits reports whether a link may lead to target. Otherwise an unpacked archive could read any of the user's files.
func (s *files) permits(target string) bool {
	dir, err := resolve(s.dir)
	if err != nil {
		return false
	}
	if contains(dir, target) || s.modelDir != "" && contains(s.modelDir, target) {
		return true
	}
	// Hugging Face's cache links REPOSITORY/snapshots/REVISION/... into REPOSITORY/blobs.
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) == "snapshots" && contains(filepath.Join(filepath.Dir(dir), "blobs"), target) {
			return true
		}
	}
	return false
}

func contains(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

func resolve(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}
