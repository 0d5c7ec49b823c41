package program

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/system"
)

const (
	// format begins each file. The checksum of the key and the binary follows, and then the binary.
	format = "ort_cl program 1\n"
	// maxBytes holds the programs of hundreds of models.
	maxBytes = 512 << 20
	// abandonedAfter is the age at which an unfinished file can't still have a writer.
	abandonedAfter = time.Hour

	finishedSuffix   = ".bin"
	unfinishedSuffix = ".tmp"
)

type digest [sha256.Size]byte

// store is a folder of binaries, bounded by dropping those least recently used.
type store struct {
	dir   string
	limit int64
}

var warned sync.Map

// warn says once for each folder why programs aren't being kept in it.
func warn(dir string, err error) {
	if _, before := warned.LoadOrStore(dir, true); !before {
		status.Logf(status.Warning, "compiled programs aren't being cached, so the next start will be slow too: %v; "+
			"set cache_dir to a folder of your own, or to nothing to silence this", err)
	}
}

func openStore(parent string) (*store, error) {
	dir := filepath.Join(parent, "programs")
	if info, err := os.Stat(dir); err == nil && !system.OwnedByUser(dir, info) && isTrusted(dir, info) {
		return &store{dir, maxBytes}, nil
	}
	if err := makeWritable(dir); err != nil {
		return nil, err
	}
	return &store{dir, maxBytes}, nil
}

// isTrusted reports a file or folder that only this user or root can have written. A CPU runtime's binaries are native code.
func isTrusted(path string, info fs.FileInfo) bool {
	return system.OwnedByUser(path, info) || system.OwnedByRoot(info) && info.Mode().Perm()&0o022 == 0
}

// makeWritable insists on a folder that only this user can write to.
func makeWritable(dir string) error {
	if err := os.MkdirAll(dir, system.FolderMode()); err != nil {
		return err
	}
	switch info, err := os.Stat(dir); {
	case err != nil:
		return err
	case !system.OwnedByUser(dir, info):
		return fmt.Errorf("%s belongs to another user", dir)
	case info.Mode().Perm()&^system.FolderMode() != 0:
		return os.Chmod(dir, info.Mode().Perm()&system.FolderMode())
	}
	return nil
}

func (s *store) path(key digest) string {
	return filepath.Join(s.dir, hex.EncodeToString(key[:])+finishedSuffix)
}

// header covers the key too, so that a file under the wrong name is refused.
func header(key digest, binary []byte) []byte {
	hash := sha256.New()
	hash.Write(key[:])
	hash.Write(binary)
	return hash.Sum([]byte(format))
}

func seal(key digest, binary []byte) []byte { return append(header(key, binary), binary...) }

// unseal returns nil unless data is what seal made for this key.
func unseal(key digest, data []byte) []byte {
	const headerSize = len(format) + sha256.Size
	if len(data) <= headerSize || !bytes.Equal(data[:headerSize], header(key, data[headerSize:])) {
		return nil
	}
	return data[headerSize:]
}

// load returns nil unless the binary is there and whole. Drivers can crash on a damaged one.
func (s *store) load(key digest) []byte {
	binary, err := s.read(key)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			status.Logf(status.Info, "rebuilding a cached program: %v", err)
		}
		return nil
	}
	if err := os.Chtimes(s.path(key), time.Time{}, time.Now()); err != nil {
		status.Logf(status.Debug, "marking a cached program as used: %v", err)
	}
	return binary
}

func (s *store) read(key digest) ([]byte, error) {
	path := s.path(key)
	data, err := readTrusted(path)
	if err != nil {
		return nil, err
	}
	binary := unseal(key, data)
	if binary == nil {
		return nil, fmt.Errorf("%s is damaged", path)
	}
	return binary, nil
}

// readTrusted reads an ordinary file of this user's, or of root's.
func readTrusted(path string) ([]byte, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || !isTrusted(path, info) || info.Size() > maxBytes {
		return nil, fmt.Errorf("%s wasn't written by this user's ort_cl, or root's", path)
	}
	return os.ReadFile(path)
}

func (s *store) save(key digest, binary []byte) {
	if err := errors.Join(s.replace(s.path(key), seal(key, binary)), s.trim()); err != nil {
		warn(s.dir, err)
	}
}

// replace needs no fsync: after a power cut, the checksum catches whatever didn't reach the disk.
func (s *store) replace(path string, data []byte) error {
	file, err := os.CreateTemp(s.dir, "*"+unfinishedSuffix)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Chmod(system.FolderMode()&0o666), file.Close())
	if err == nil {
		err = system.Replace(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

// trim removes abandoned files, and the oldest binaries beyond the limit. Another process may be doing the same.
func (s *store) trim() error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, info := range files {
		unwanted := strings.HasSuffix(info.Name(), unfinishedSuffix) && time.Since(info.ModTime()) > abandonedAfter
		if strings.HasSuffix(info.Name(), finishedSuffix) {
			total += info.Size()
			unwanted = total > s.limit
		}
		if !unwanted {
			continue
		}
		if err := os.Remove(filepath.Join(s.dir, info.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
