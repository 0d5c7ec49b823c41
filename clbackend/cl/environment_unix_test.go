//go:build unix

package cl

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const splittingLoader = `
#include <stdlib.h>
#include <string.h>
int clGetPlatformIDs(unsigned capacity, void* platforms, unsigned* count) {
  strtok(getenv("OCL_ICD_FILENAMES"), ":");
  return *count = 0;
}`

func TestALoaderLeavesTheListOfDriversWhole(t *testing.T) {
	source, library := filepath.Join(t.TempDir(), "loader.c"), filepath.Join(t.TempDir(), "loader.so")
	if err := os.WriteFile(source, []byte(splittingLoader), 0o600); err != nil {
		t.Fatal(err)
	}
	if log, err := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", library, source).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, log)
	}
	const drivers = "first.so:second.so"
	t.Setenv("OCL_ICD_FILENAMES", drivers)
	if _, err := DevicesOf(library); err == nil {
		t.Error("a loader with no platform gave devices")
	}
	if got := hostVariable("OCL_ICD_FILENAMES"); got != drivers {
		t.Errorf("a child process would get %q, want %q", got, drivers)
	}
}
