package program

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func filesIn(t *testing.T, s *store) []os.DirEntry {
	entries, err := os.ReadDir(s.dir)
	succeed(t, err)
	return entries
}

func TestAFullDiskLeavesNothingBehind(t *testing.T) {
	s, err := openStore(t.TempDir())
	succeed(t, err)
	var original syscall.Rlimit
	succeed(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &original))
	succeed(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: original.Max}))
	s.save(digest{1}, make([]byte, 2<<20))
	succeed(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &original))
	if _, said := warned.Load(s.dir); s.load(digest{1}) != nil || len(filesIn(t, s)) != 0 || !said {
		t.Errorf("the folder holds %v, and a warning is %v", filesIn(t, s), said)
	}
	s.save(digest{1}, []byte("binary"))
	if s.load(digest{1}) == nil {
		t.Error("the store doesn't work once there is room")
	}
}

func TestAReadOnlyFolderIsStillRead(t *testing.T) {
	// Nothing is read-only to root.
	const nobody = 65534
	if os.Geteuid() == 0 {
		succeed(t, syscall.Seteuid(nobody))
		t.Cleanup(func() { succeed(t, syscall.Seteuid(0)) })
	}
	s, err := openStore(t.TempDir())
	succeed(t, err)
	s.save(digest{1}, []byte("binary"))
	succeed(t, os.Chmod(s.dir, 0o500))
	t.Cleanup(func() { succeed(t, os.Chmod(s.dir, 0o700)) })
	s, err = openStore(filepath.Dir(s.dir))
	succeed(t, err)
	s.save(digest{2}, []byte("another"))
	if string(s.load(digest{1})) != "binary" || len(filesIn(t, s)) != 1 {
		t.Errorf("the folder holds %v", filesIn(t, s))
	}
}

func TestOthersReadWhatRootCompiledUnlessAnyoneCouldHaveWrittenIt(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make such a cache")
	}
	const nobody = 65534
	top := t.TempDir()
	succeed(t, os.Chmod(filepath.Dir(top), 0o755))
	parent := filepath.Join(top, "opt", "cache")
	s, err := openStore(parent)
	succeed(t, err)
	s.save(digest{1}, []byte("binary"))
	s.save(digest{2}, []byte("anyone's"))
	succeed(t, os.Chmod(s.path(digest{2}), 0o666), syscall.Seteuid(nobody))
	t.Cleanup(func() { succeed(t, syscall.Seteuid(0)) })
	s, err = openStore(parent)
	succeed(t, err)
	if string(s.load(digest{1})) != "binary" || s.load(digest{2}) != nil {
		t.Errorf("read %q and %q", s.load(digest{1}), s.load(digest{2}))
	}
	succeed(t, syscall.Seteuid(0), os.Chmod(s.dir, 0o777), syscall.Seteuid(nobody))
	if _, err := openStore(parent); err == nil {
		t.Error("a folder that anyone can write to was opened")
	}
}

func TestAKilledWriterLeavesWholeFilesOrNone(t *testing.T) {
	binary := bytes.Repeat([]byte("binary"), 1<<20)
	if dir := os.Getenv("ORT_CL_TEST_WRITE_FOR_EVER"); dir != "" {
		for s := (&store{dir, maxBytes}); ; {
			s.save(digest{1}, binary)
		}
	}
	s, err := openStore(t.TempDir())
	succeed(t, err)
	// Killing it as soon as a new file shows nearly always lands in the write.
	for range 5 {
		writer := exec.Command(os.Args[0], "-test.run", t.Name())
		writer.Env = append(os.Environ(), "ORT_CL_TEST_WRITE_FOR_EVER="+s.dir)
		before := len(filesIn(t, s))
		succeed(t, writer.Start())
		for deadline := time.Now().Add(time.Minute); len(filesIn(t, s)) == before && time.Now().Before(deadline); {
			time.Sleep(100 * time.Microsecond)
		}
		succeed(t, writer.Process.Kill())
		_ = writer.Wait() // It reports the signal.
		if got, err := s.read(digest{1}); !os.IsNotExist(err) && !bytes.Equal(got, binary) {
			t.Fatalf("read %d bytes: %v", len(got), err)
		}
	}
	s.save(digest{1}, binary)
	if !bytes.Equal(s.load(digest{1}), binary) {
		t.Error("the store doesn't work afterwards")
	}
}
