package onnx

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/system"
)

// A mapping is a large file, and what it was like when it was mapped. It stays open, so that it can be examined under
// any name or none.
type mapping struct {
	data   []byte
	path   string
	file   *os.File
	info   fs.FileInfo
	sample []byte
}

// Tensors up to this size are copied out of a mapping, because the host reads them whenever it compiles: as shapes, as
// scalars, or to fold them. Larger ones it only uploads.
const largestDetached = 128 << 10

// newMapping takes over file, unless it fails.
func newMapping(file *os.File, info fs.FileInfo) (*mapping, error) {
	path, err := resolve(file.Name())
	if err != nil {
		return nil, err
	}
	m := &mapping{path: path, file: file, info: info}
	if m.sample, err = m.takeSample(); err != nil {
		return nil, err
	}
	if m.data, err = system.Map(file, int(info.Size())); err != nil {
		return nil, &fs.PathError{Op: "map", Path: path, Err: err}
	}
	return m, nil
}

func (m *mapping) close() error { return errors.Join(system.Unmap(m.data), m.file.Close()) }

// takeSample reads a few pages from all over the file.
func (m *mapping) takeSample() ([]byte, error) {
	const pages, pageBytes = 8, 4 << 10
	sample := make([]byte, pages*pageBytes)
	for i := range int64(pages) {
		if _, err := m.file.ReadAt(sample[i*pageBytes:][:pageBytes], (m.info.Size()-pageBytes)*i/(pages-1)); err != nil {
			return nil, err
		}
	}
	return sample, nil
}

// isIntact reports whether the file still holds what it did. A copy can keep its size and modification time, but not its
// time of change.
func (m *mapping) isIntact() bool {
	now, err := m.file.Stat()
	switch {
	case err != nil || !looksAlike(now, m.info):
		return false
	case system.ChangeTime(now).Equal(system.ChangeTime(m.info)):
		return true
	}
	// Removing, renaming and linking move that time too, and do no harm. The sample shows a copy that they would hide.
	named, err := os.Stat(m.path)
	explained := err != nil || !os.SameFile(named, now) || system.Links(now) != system.Links(m.info) || now.Mode() != m.info.Mode()
	sample, err := m.takeSample()
	return explained && err == nil && bytes.Equal(sample, m.sample)
}

func looksAlike(a, b fs.FileInfo) bool { return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) }

func changedError(path string) error {
	return status.Errorf(status.InvalidArgument,
		"%s was changed before its weights had been read; load the model again, and replace such a file by renaming a new one over it", path)
}

// detached returns a tensor's data, or a copy of it if it is small and lies in a mapping.
func detached(data []byte) []byte {
	if len(data) <= largestDetached && system.IsMapped(data) {
		return bytes.Clone(data)
	}
	return data
}
