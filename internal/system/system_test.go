package system

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ort-cl/ort_cl/core/status"
)

func TestReplacingAMappedFile(t *testing.T) {
	dir := t.TempDir()
	path, next := filepath.Join(dir, "模型"), filepath.Join(dir, "next")
	status.Check(os.WriteFile(path, []byte("old"), 0o600))
	status.Check(os.WriteFile(next, []byte("new"), 0o600))
	file, err := OpenAtOnce(path)
	status.Check(err)
	defer file.Close()
	data, err := Map(file, 3)
	status.Check(err)
	defer func() { status.Check(Unmap(data)) }()

	status.Check(Replace(next, path))
	if now, err := os.ReadFile(path); string(now) != "new" || string(data) != "old" {
		t.Errorf("the file has %q and the mapping %q: %v", now, data, err)
	}
	if info, err := os.Stat(path); err != nil || !OwnedByUser(path, info) {
		t.Errorf("a new file isn't this user's: %v", err)
	}
}
