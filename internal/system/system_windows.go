package system

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

// These errors have no portable name. The numbers are those of winerror.h.
var (
	ErrNotFolder error = syscall.Errno(267)  // ERROR_DIRECTORY
	ErrNoMemory  error = syscall.Errno(8)    // ERROR_NOT_ENOUGH_MEMORY
	ErrNoSpace   error = syscall.Errno(112)  // ERROR_DISK_FULL
	ErrQuota     error = syscall.Errno(1295) // ERROR_DISK_QUOTA_EXCEEDED
	ErrReadOnly  error = syscall.Errno(19)   // ERROR_WRITE_PROTECT
)

var (
	kernel32     = syscall.NewLazyDLL("kernel32.dll")
	reOpenFile   = kernel32.NewProc("ReOpenFile")
	virtualAlloc = kernel32.NewProc("VirtualAlloc")
	virtualFree  = kernel32.NewProc("VirtualFree")
	createMutex  = kernel32.NewProc("CreateMutexW")
	fileInfo     = kernel32.NewProc("GetFileInformationByHandleEx")
)

const memCommit, memReserve, memRelease, pageNoAccess = 0x1000, 0x2000, 0x8000, 1

// OpenAtOnce opens a file to read. Until it is closed nobody can write to it, but it can be renamed or removed.
func OpenAtOnce(path string) (*os.File, error) {
	first, err := os.Open(path) // It knows about long paths.
	if err != nil {
		return nil, err
	}
	if info, err := first.Stat(); err != nil || !info.Mode().IsRegular() {
		return first, nil //nolint:nilerr // The caller examines it.
	}
	defer first.Close()
	handle, _, err := reOpenFile.Call(first.Fd(), syscall.GENERIC_READ, syscall.FILE_SHARE_READ|syscall.FILE_SHARE_DELETE, 0)
	if syscall.Handle(handle) == syscall.InvalidHandle {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(handle, path), nil
}

func bytesAt(address uintptr, bytes int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), bytes)
}

// Map maps the start of a file, read-only.
func Map(file *os.File, bytes int) ([]byte, error) {
	section, err := syscall.CreateFileMapping(syscall.Handle(file.Fd()), nil, syscall.PAGE_READONLY, 0, 0, nil)
	if err != nil {
		return nil, err
	}
	defer syscall.CloseHandle(section) // The view keeps it.
	address, err := syscall.MapViewOfFile(section, syscall.FILE_MAP_READ, 0, 0, uintptr(bytes))
	if err != nil {
		return nil, err
	}
	noteMapped(bytesAt(address, bytes))
	return bytesAt(address, bytes), nil
}

func allocate(bytes int, kind, protection uintptr) ([]byte, error) {
	address, _, err := virtualAlloc.Call(0, uintptr(bytes), kind, protection)
	if address == 0 {
		return nil, err
	}
	return bytesAt(address, bytes), nil
}

// Reserve returns addresses that nothing else will be given, and that can't be read or written.
func Reserve(bytes int) ([]byte, error) { return allocate(bytes, memReserve, pageNoAccess) }

// CheckMemory reports whether the process may have this much more memory now.
func CheckMemory(bytes int) error {
	trial, err := allocate(bytes, memReserve|memCommit, syscall.PAGE_READWRITE)
	if err != nil {
		return err
	}
	return Unmap(trial)
}

// Unmap undoes Map or Reserve.
func Unmap(data []byte) error {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	if IsMapped(data) {
		noteUnmapped(data)
		return syscall.UnmapViewOfFile(address)
	}
	if freed, _, err := virtualFree.Call(address, 0, memRelease); freed == 0 {
		return err
	}
	return nil
}

// ChangeTime is the modification time here. That is enough for a file from OpenAtOnce, which can't be rewritten.
func ChangeTime(info fs.FileInfo) time.Time { return info.ModTime() }

// ChangeStamp returns a number that differs once a file has been rewritten, even with its old modification time.
func ChangeStamp(path string) int64 {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	var basic struct{ created, accessed, written, changed, attributes int64 } // FILE_BASIC_INFO
	_, _, _ = fileInfo.Call(file.Fd(), 0, uintptr(unsafe.Pointer(&basic)), unsafe.Sizeof(basic))
	return basic.changed
}

// Links is always 1 here, where nothing depends on it.
func Links(fs.FileInfo) int { return 1 }

// OwnedByRoot is always false here.
func OwnedByRoot(fs.FileInfo) bool { return false }

// FolderMode is the mode for a folder of this user's. Windows has none, and Go reports this for any that can be written.
func FolderMode() fs.FileMode { return 0o777 }

type handle syscall.Handle

func (h handle) Close() error { return syscall.CloseHandle(syscall.Handle(h)) }

// TryLock locks a folder until the result is closed or the process ends. It returns nil if someone else has.
func TryLock(dir string) (io.Closer, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	// Folders can't be locked. An object with the folder's name exists for as long as someone holds it.
	name, err := syscall.UTF16PtrFromString(fmt.Sprintf(`Global\ort_cl-%x`, sha256.Sum256([]byte(strings.ToLower(absolute)))))
	if err != nil {
		return nil, err
	}
	mutex, _, err := createMutex.Call(0, 0, uintptr(unsafe.Pointer(name)))
	switch {
	case mutex == 0:
		return nil, err
	case errors.Is(err, syscall.ERROR_ALREADY_EXISTS):
		return nil, handle(mutex).Close()
	}
	return handle(mutex), nil
}
