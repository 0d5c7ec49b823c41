//go:build unix

package hostenv

// extern char** environ;
import "C"

import (
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/status"
)

var lock sync.Mutex

// Refresh copies the variables that the library reads.
func Refresh() {
	lock.Lock()
	defer lock.Unlock()
	host := map[string]string{}
	for entry := C.environ; entry != nil && *entry != nil; entry = (**C.char)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(*entry))) {
		if name, value, _ := strings.Cut(C.GoString(*entry), "="); matters(name) {
			host[name] = value
		}
	}
	// Both calls also write to the host's environment, but only what it holds already. Neither can refuse its names.
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if _, set := host[name]; matters(name) && !set {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range host {
		if seen, set := os.LookupEnv(name); !set || seen != value {
			_ = os.Setenv(name, value)
			if name == status.LevelVariable {
				status.SetLevelFromEnvironment()
			}
		}
	}
}

func matters(name string) bool {
	switch name {
	case "HOME", "XDG_CACHE_HOME", "OCL_ICD_VENDORS", "CUDA_VISIBLE_DEVICES":
		return true
	}
	return strings.HasPrefix(name, "ORT_CL_")
}
