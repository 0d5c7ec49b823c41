package model

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/system"
)

const partialSuffix = ".partial"

var errExists = errors.New("already exists")

// staged has fill write a folder that becomes out on success. The work is done in a hidden folder of a fixed name, under
// a lock, so what a killed conversion leaves is cleared by the next.
func staged(ctx context.Context, out string, fill func(dir string)) {
	// A folder that exists may be a mount point or someone's working directory, so it is filled and not replaced.
	inside, work := exists(out), filepath.Join(filepath.Dir(out), "."+filepath.Base(out)+partialSuffix)
	if inside {
		work = filepath.Join(out, partialSuffix)
	}
	checkEmpty(out)
	lock := tryLock(work)
	for ; lock == nil; lock = tryLock(work) {
		select {
		case <-ctx.Done():
			status.Check(ctx.Err())
		case <-time.After(100 * time.Millisecond):
		}
	}
	defer lock.Close()
	defer os.RemoveAll(work)
	checkEmpty(out)
	dir := filepath.Join(work, "model")
	status.Check(os.RemoveAll(dir))
	status.Check(os.Mkdir(dir, 0o777))
	fill(dir)
	checkEmpty(out)
	if !exists(out) {
		status.Check(os.Rename(dir, out))
		return
	}
	for _, last := range []bool{false, true} {
		for _, entry := range must(os.ReadDir(dir)) {
			if (entry.Name() == onnxFile) == last {
				status.Check(os.Rename(filepath.Join(dir, entry.Name()), filepath.Join(out, entry.Name())))
			}
		}
	}
}

func checkEmpty(dir string) {
	entries, err := os.ReadDir(dir)
	occupied := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() != partialSuffix })
	if occupied || err != nil && exists(dir) {
		invalid("%s: %w; remove it or choose another folder", dir, errExists)
	}
}

// tryLock makes a folder and locks it until the result is closed. It returns nil while another process has the lock.
func tryLock(dir string) io.Closer {
	status.Check(os.MkdirAll(dir, 0o777))
	if info, err := os.Lstat(dir); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		invalid("%s is a link, where a conversion would work; remove it", dir)
	}
	lock, err := system.TryLock(dir)
	if !errors.Is(err, fs.ErrNotExist) { // The last holder removes the folder.
		status.Check(err)
	}
	return lock
}

// withRemedy says what to do about a place that can't be written.
func withRemedy(err error, otherwise string) error {
	switch {
	case errors.Is(err, system.ErrNoSpace), errors.Is(err, system.ErrQuota):
		return fmt.Errorf("%w; free some space, or %s", err, otherwise)
	case errors.Is(err, system.ErrReadOnly), errors.Is(err, fs.ErrPermission), errors.Is(err, system.ErrNotFolder):
		return fmt.Errorf("%w; make that a folder that can be written, or %s", err, otherwise)
	}
	return err
}
