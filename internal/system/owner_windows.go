package system

import (
	"io/fs"
	"os"
	"syscall"
	"unsafe"
)

var namedSecurityInfo = syscall.NewLazyDLL("advapi32.dll").NewProc("GetNamedSecurityInfoW")

// What a user makes from an elevated prompt belongs to this group.
const administrators = "S-1-5-32-544"

// OwnedByUser reports whether a file belongs to the user that the process runs as, or to the administrators.
func OwnedByUser(path string, _ fs.FileInfo) bool {
	owner := ownerOf(path)
	return owner != "" && (owner == administrators || owner == currentUser())
}

func ownerOf(path string) string {
	const fileObject, ownerInformation = 1, 1
	name, err := syscall.UTF16PtrFromString(extended(path))
	if err != nil {
		return ""
	}
	var owner *syscall.SID
	var descriptor syscall.Handle
	failure, _, _ := namedSecurityInfo.Call(uintptr(unsafe.Pointer(name)), fileObject, ownerInformation,
		uintptr(unsafe.Pointer(&owner)), 0, 0, 0, uintptr(unsafe.Pointer(&descriptor)))
	if failure != 0 {
		return ""
	}
	defer syscall.LocalFree(descriptor)
	text, _ := owner.String()
	return text
}

// extended spells a path so that it may have more than 260 characters.
func extended(path string) string {
	full, err := syscall.FullPath(path)
	if err != nil || os.IsPathSeparator(full[0]) {
		return path
	}
	return `\\?\` + full
}

func currentUser() string {
	token, err := syscall.OpenCurrentProcessToken()
	if err != nil {
		return ""
	}
	defer token.Close()
	user, err := token.GetTokenUser()
	if err != nil {
		return ""
	}
	text, _ := user.User.Sid.String()
	return text
}
