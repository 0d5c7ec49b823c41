//go:build unix

// Package standin gives tests the OpenCL driver in the folder driver, which wraps a real one and misbehaves on request.
package standin

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/ebitengine/purego"
)

// Settings maps the names that the driver's files describe to values.
type Settings map[string]string

// Driver is the loaded stand-in. A process has one, so its tests can't be parallel.
type Driver struct {
	// Path is the name to load it by. The file is gone, but the process has it.
	Path string
	// Count returns a function's calls since Set, or "calls", or live "objects".
	Count func(name string) int
	set   func(name, value string)
	reset func()
}

var load = sync.OnceValues(func() (*Driver, error) {
	dir, err := os.MkdirTemp("", "standin")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	_, source, _, _ := runtime.Caller(0)
	d := &Driver{Path: filepath.Join(dir, "libstandin.so")}
	if output, err := exec.Command(filepath.Join(filepath.Dir(source), "driver", "build"), d.Path).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the stand-in driver: %w\n%s", err, output)
	}
	handle, err := purego.Dlopen(d.Path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	var wrap func(string) int32
	for name, f := range map[string]any{"wrap": &wrap, "count": &d.Count, "set": &d.set, "reset": &d.reset} {
		purego.RegisterLibFunc(f, handle, "standin_"+name)
	}
	if real := cmp.Or(os.Getenv("ORT_CL_LIBRARY"), "libOpenCL.so.1"); wrap(real) == 0 {
		return nil, fmt.Errorf("%s can't be loaded, or doesn't export OpenCL", real)
	}
	return d, nil
})

// Open returns the driver with some settings. A test that leaks an OpenCL object fails.
func Open(t testing.TB, settings Settings) *Driver {
	t.Helper()
	d, err := load()
	if err != nil {
		t.Fatal(err)
	}
	before := d.Count("objects")
	t.Cleanup(func() {
		if leaked := d.Count("objects") - before; leaked != 0 {
			t.Errorf("%d OpenCL objects were leaked", leaked)
		}
	})
	d.Set(t, settings)
	return d
}

// Set changes settings until the end of a test, and starts counting calls again.
func (d *Driver) Set(t testing.TB, settings Settings) {
	for name, value := range settings {
		d.set(name, value)
		t.Cleanup(func() { d.set(name, "") })
	}
	d.reset()
}
