package model

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/system"
)

// stampOf differs once a file has been rewritten or replaced. A copy can keep its size and its modification time, but
// not its time of change.
func stampOf(file string) string {
	info, err := os.Stat(file)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano(), system.ChangeStamp(file))
}

func digest(parts ...any) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// cached returns the path of the model's conversion. A checkpoint keeps one for each precision: that of its present files.
func (m *Model) cached(ctx context.Context, cacheDir string) string {
	m.checkConvertible(Conversion{})
	stamps := map[string]string{}
	for file, stamp := range m.stamps {
		stamps[realPath(file)] = stamp
	}
	folder, adapter, root := realPath(filepath.Dir(m.Path)), "", filepath.Join(cacheDir, "models")
	if m.choice.Adapter != "" {
		adapter = realPath(m.choice.Adapter)
	}
	prefix := fmt.Sprintf("%.64s-%s-%s-", filepath.Base(folder), m.choice.Precision, digest(folder, filepath.Base(m.Path), adapter))
	out := filepath.Join(root, prefix+digest(fmt.Sprint(formatVersion), stamps, m.small))
	if exists(out, onnxFile) {
		return filepath.Join(out, onnxFile)
	}
	err := status.Attempt(func() {
		status.Check(os.MkdirAll(root, 0o700))
		sweep(root, prefix, out)
		staged(ctx, out, func(dir string) { m.write(ctx, dir, Conversion{}) })
	})
	// Another process may have finished the same conversion first.
	if !errors.Is(err, errExists) || !exists(out, onnxFile) {
		status.Check(withRemedy(err, "set the option cache_dir to another folder"))
	}
	return filepath.Join(out, onnxFile)
}

func realPath(file string) string { return must(filepath.EvalSymlinks(must(filepath.Abs(file)))) }

// sweep removes the earlier conversions of a checkpoint, and whatever killed conversions have left.
func sweep(root, prefix, wanted string) {
	for _, entry := range must(os.ReadDir(root)) {
		dir := filepath.Join(root, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), ".") && strings.HasSuffix(dir, partialSuffix):
			if lock := tryLock(dir); lock != nil {
				status.Check(errors.Join(os.RemoveAll(dir), lock.Close()))
			}
		case strings.HasPrefix(entry.Name(), prefix) && (dir != wanted || !exists(dir, onnxFile)):
			status.Check(os.RemoveAll(dir))
		}
	}
}
