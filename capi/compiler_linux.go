package main

// With this entry point, the dynamic linker can run the library as a compiler's process. See clbackend/program.

// #cgo LDFLAGS: -Wl,-e,serveAsCompiler
import "C"
