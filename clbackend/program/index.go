package program

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/system"
)

// Which kernels share a program depends on the order in which sizes were met. So an index says which program on disk
// holds each kernel, and another process finds it whatever its order.

const (
	// The file is a list of records, which processes append to. Its name has the format's version.
	indexName = "kernels-1.index"
	// An index of this many records is begun again, which costs only compilations.
	mostRecords = 1 << 17
)

// A Place is a kernel's program and its number in that.
type Place struct {
	Program [len(digest{})]byte
	Number  uint32
}

type kernelKey [16]byte

// A record is stored as it is, and then its checksum.
type record struct {
	Kernel kernelKey
	Place
}

var recordBytes = binary.Size(record{}) + crc32.Size

type index struct {
	lock   sync.Mutex
	places map[kernelKey]Place
	// read is how many bytes places reflects.
	read int64
}

var indices sync.Map

// index returns nil where there is none. A bundle holds whole programs, so its own must be made and asked for.
func (c *Cache) index() (*index, string) {
	if c.disk == nil || c.Bundle != nil {
		return nil, ""
	}
	path := filepath.Join(c.disk.dir, indexName)
	shared, _ := indices.LoadOrStore(path, &index{places: map[kernelKey]Place{}})
	return shared.(*index), path
}

func (c *Cache) kernelKey(source, options string, edit *Edit) kernelKey {
	key := keyOf(c.context.Device, source, options, edit)
	return kernelKey(key[:])
}

// Find returns where a kernel has been kept. source must cover all that its code depends on.
func (c *Cache) Find(source, options string, edit *Edit) (Place, bool) {
	x, path := c.index()
	if x == nil {
		return Place{}, false
	}
	key := c.kernelKey(source, options, edit)
	x.lock.Lock()
	defer x.lock.Unlock()
	if err := x.refresh(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		status.Logf(status.Info, "ignoring the index of cached kernels: %v", err)
	}
	place, found := x.places[key]
	return place, found
}

func (x *index) refresh(path string) error {
	if info, err := os.Lstat(path); err != nil || info.Size() == x.read {
		return err
	}
	data, err := readTrusted(path)
	if x.read > int64(len(data)) {
		x.read = 0
	}
	// After a damaged record, this looks for the next a byte at a time.
	for rest := data[x.read:]; len(rest) >= recordBytes; {
		var r record
		body := rest[:recordBytes-crc32.Size]
		if crc32.ChecksumIEEE(body) != binary.LittleEndian.Uint32(rest[len(body):]) {
			rest = rest[1:]
			continue
		}
		r.Kernel, r.Program, r.Number = kernelKey(body), digest(body[len(r.Kernel):]), binary.LittleEndian.Uint32(body[len(body)-4:])
		x.places[r.Kernel], rest = r.Place, rest[recordBytes:]
	}
	x.read = int64(len(data))
	return err
}

// Load returns a program that the caller releases, or nil if it is no longer kept.
func (c *Cache) Load(place Place, options string) *cl.Program { return c.load(place.Program, options) }

// Note adds the kernels of a program that has been built to the index. Each is given as to Find.
func (c *Cache) Note(program string, kernels []string, options string, edit *Edit) {
	x, path := c.index()
	if x == nil {
		return
	}
	var records bytes.Buffer
	key := keyOf(c.context.Device, program, options, edit)
	for i, source := range kernels {
		kernel := c.kernelKey(source, options, edit)
		body := binary.LittleEndian.AppendUint32(slices.Concat(kernel[:], key[:]), uint32(i))
		records.Write(binary.LittleEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
	}
	flags := os.O_WRONLY | os.O_APPEND | os.O_CREATE
	if info, err := os.Lstat(path); err == nil && info.Size() > int64(mostRecords*recordBytes) {
		flags |= os.O_TRUNC
	}
	file, err := os.OpenFile(path, flags, system.FolderMode()&0o666)
	if err == nil {
		_, err = file.Write(records.Bytes())
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		status.Logf(status.Info, "adding to the index of cached kernels: %v", err)
	}
}
