package bindings

import (
	"flag"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated files")

func TestGeneratedFilesAreCurrent(t *testing.T) {
	text, err := os.ReadFile("../../include/ort_cl.h")
	if err != nil {
		t.Fatal(err)
	}
	h := Parse(string(text))
	for path, want := range map[string]string{"../../capi/entries.c": h.Entries(), "../../python/ort_cl/abi.py": h.Python()} {
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(path); err != nil || string(got) != want {
			t.Errorf("%s is out of date (%v); run go test ./internal/bindings -update", path, err)
		}
	}
}
