//go:build unix

package system

import (
	"errors"
	"os"
	"syscall"
)

// These reasons why a file can't be written have no portable name.
var (
	ErrNoSpace  error = syscall.ENOSPC
	ErrQuota    error = syscall.EDQUOT
	ErrReadOnly error = syscall.EROFS
)

// TryLock locks a file or a folder until it is closed or the process ends, unless someone else has. A file system that
// has no locks always lets it.
func TryLock(file *os.File) bool {
	return !errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}
