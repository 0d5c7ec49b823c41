package program

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/internal/system"
)

const source = "kernel void fill(global int *out) { out[get_global_id(0)] = 7; }"

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newContext(t *testing.T) *cl.Context {
	t.Helper()
	devices, err := cl.Devices()
	succeed(t, err)
	context, err := devices[0].NewContext()
	succeed(t, err)
	t.Cleanup(context.Release)
	return context
}

// compiles builds through a new cache, as the next process would, and reports whether that took the compiler.
func compiles(t *testing.T, context *cl.Context, dir, options string, edit *Edit) bool {
	t.Helper()
	cache := NewCache(context, dir, Compilers{Most: 1, Seconds: 300})
	program, err := cache.Build(t.Context(), source, options, edit)
	succeed(t, err)
	defer program.Release()
	kernel, err := program.NewKernel("fill")
	succeed(t, err)
	kernel.Release()
	return cache.Built() == 1
}

func TestWhatTheCacheIsKeyedOn(t *testing.T) {
	context, dir := newContext(t), t.TempDir()
	file := filepath.Join(dir, "file")
	succeed(t, os.WriteFile(file, nil, 0o600))
	edit := &Edit{"unchanged", func(binary []byte) ([]byte, error) { return binary, nil }}
	for _, c := range []struct {
		name, dir, options string
		edit               *Edit
		want               bool
	}{
		{"first", dir, "", nil, true},
		{"again", dir, "", nil, false},
		{"other options", dir, "-D X", nil, true},
		{"edited", dir, "", edit, true},
		{"edited again", dir, "", edit, false},
		{"no folder", "", "", nil, true},
		{"unusable folder", file, "", nil, true},
	} {
		if got := compiles(t, context, c.dir, c.options, c.edit); got != c.want {
			t.Errorf("%s: compiled is %v, want %v", c.name, got, c.want)
		}
	}
	updated := *context.Device
	updated.Driver += ".1"
	if keyOf(&updated, source, "", nil) == keyOf(context.Device, source, "", nil) {
		t.Error("a new driver would be given the old one's binary")
	}
}

func TestDamageCostsOneRebuild(t *testing.T) {
	context, dir := newContext(t), t.TempDir()
	compiles(t, context, dir, "", nil)
	path := NewCache(context, dir, Compilers{}).disk.path(keyOf(context.Device, source, "", nil))
	whole, err := os.ReadFile(path)
	succeed(t, err)
	flipped := slices.Clone(whole)
	flipped[len(flipped)-1] ^= 1
	for name, content := range map[string][]byte{"empty": nil, "truncated": whole[:len(whole)/2], "one bit": flipped} {
		succeed(t, os.WriteFile(path, content, 0o600))
		if !compiles(t, context, dir, "", nil) || compiles(t, context, dir, "", nil) {
			t.Errorf("%s: the file wasn't replaced exactly once", name)
		}
	}
}

func TestStoreIsPrivateAndBounded(t *testing.T) {
	parent := t.TempDir()
	succeed(t, os.Mkdir(filepath.Join(parent, "programs"), 0o700), os.Chmod(filepath.Join(parent, "programs"), 0o777))
	s, err := openStore(parent)
	succeed(t, err)
	if info, err := os.Stat(s.dir); err != nil || info.Mode().Perm() != system.FolderMode() {
		t.Errorf("the folder is %v, %v", info, err)
	}
	binary, old := []byte(strings.Repeat("x", 1000)), time.Now().Add(-2*abandonedAfter)
	abandoned := filepath.Join(s.dir, "killed"+unfinishedSuffix)
	s.limit = 2500
	s.save(digest{1}, binary)
	s.save(digest{2}, binary)
	succeed(t, os.WriteFile(abandoned, binary, 0o600), os.Chtimes(abandoned, old, old),
		os.Chtimes(s.path(digest{1}), old, old.Add(-time.Hour)), os.Chtimes(s.path(digest{2}), old, old))
	s.load(digest{1})
	s.save(digest{3}, binary)
	if s.load(digest{1}) == nil || s.load(digest{2}) != nil || s.load(digest{3}) == nil {
		t.Error("the store didn't drop just the least recently used binary")
	}
	if _, err := os.Stat(abandoned); err == nil {
		t.Error("an abandoned file was kept")
	}
}
