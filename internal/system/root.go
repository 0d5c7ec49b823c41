//go:build unix

package system

import (
	"io/fs"
	"syscall"
)

// OwnedByRoot reports whether a file belongs to the system's administrator.
func OwnedByRoot(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Uid == 0
}
