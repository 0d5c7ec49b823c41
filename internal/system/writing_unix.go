//go:build unix

package system

import (
	"errors"
	"io"
	"os"
	"syscall"
)

// These reasons why a file can't be written have no portable name.
var (
	ErrNoSpace  error = syscall.ENOSPC
	ErrQuota    error = syscall.EDQUOT
	ErrReadOnly error = syscall.EROFS
)

// TryLock locks a folder until the result is closed or the process ends. It returns nil if someone else has. A file system
// that has no locks always lets it.
func TryLock(dir string) (io.Closer, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if !errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		// The last holder may have removed the folder before it let go.
		now, nowErr := os.Stat(dir)
		locked, lockedErr := lock.Stat()
		if nowErr == nil && lockedErr == nil && os.SameFile(now, locked) {
			return lock, nil
		}
	}
	return nil, lock.Close()
}

// Replace renames a file, over one that may be open or mapped.
func Replace(from, to string) error { return os.Rename(from, to) }
