package mem

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/ort-cl/ort_cl/internal/system"
)

func TestCopyingTogether(t *testing.T) {
	from, to := make([]byte, 1<<16+1), make([]byte, 1<<16+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(from)
	if err := copyTogether(to, from, 3); err != nil || !bytes.Equal(to, from) {
		t.Errorf("the copy differs, or failed: %v", err)
	}
	unreadable, err := system.Reserve(len(to))
	if err != nil {
		t.Fatal(err)
	}
	if copyTogether(to, unreadable, 3) == nil {
		t.Error("memory that can't be read gave no error")
	}
}
