package cl

import "fmt"

// Locate tells another process how to find the device: an address in its library, and the name of the function there that
// lists platforms.
func (d *Device) Locate() (address uintptr, entry string) {
	entry = "clGetPlatformIDs"
	if d.library.exports == nil {
		entry = "clIcdGetPlatformIDsKHR"
	}
	return d.library.listPlatforms, entry
}

// BuildFailure returns the error for a status that clBuildProgram gave in another process, or nil.
func (d *Device) BuildFailure(code int32, log string) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("on %s, %w; the compiler's log:\n%s", d.Name, check(buildProgram, code), log)
}
