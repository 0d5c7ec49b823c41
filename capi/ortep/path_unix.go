//go:build unix

package ortep

// #cgo LDFLAGS: -ldl
import "C"

// pathText reads one of ORT's paths.
func pathText(address ref) string { return text(address) }
