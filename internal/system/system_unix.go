//go:build unix

package system

import (
	"io/fs"
	"os"
	"syscall"
	"time"
)

// These errors have no portable name.
var (
	ErrNotFolder error = syscall.ENOTDIR
	ErrNoMemory  error = syscall.ENOMEM
)

// OpenAtOnce opens a file to read, without waiting if it turns out to be a pipe.
func OpenAtOnce(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// Map maps the start of a file, read-only.
func Map(file *os.File, bytes int) ([]byte, error) {
	data, err := syscall.Mmap(int(file.Fd()), 0, bytes, syscall.PROT_READ, syscall.MAP_PRIVATE)
	if err == nil {
		noteMapped(data)
	}
	return data, err
}

// Reserve returns addresses that nothing else will be given, and that can't be read or written.
func Reserve(bytes int) ([]byte, error) {
	return syscall.Mmap(-1, 0, bytes, syscall.PROT_NONE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
}

// CheckMemory reports whether the process may have this much more memory now.
func CheckMemory(bytes int) error {
	trial, err := syscall.Mmap(-1, 0, bytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		return err
	}
	return Unmap(trial)
}

// Unmap undoes Map or Reserve.
func Unmap(data []byte) error {
	noteUnmapped(data)
	return syscall.Munmap(data)
}

// ChangeTime returns when a file's content or attributes last changed. Unlike its modification time, it can't be set.
func ChangeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

// ChangeStamp returns a number that differs once a file has been rewritten, even with its old modification time.
func ChangeStamp(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return ChangeTime(info).UnixNano()
}

// Links returns the number of a file's names.
func Links(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Nlink) }

// OwnedByUser reports whether a file belongs to the user that the process runs as.
func OwnedByUser(_ string, info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

// OwnedByRoot reports whether a file belongs to the system's administrator.
func OwnedByRoot(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Uid == 0
}

// FolderMode is the mode for a folder of this user's. Others may read only root's, which in a system install or a
// container's image is for them.
func FolderMode() fs.FileMode {
	if os.Geteuid() == 0 {
		return 0o755
	}
	return 0o700
}
