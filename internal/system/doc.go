// Package system holds the system calls that Go's os package doesn't make portable. Another operating system needs its
// own version of them, and of the files in clbackend/cl and capi that are named for a system.
package system
