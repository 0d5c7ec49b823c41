//go:build !linux

package program

import (
	"errors"
	"os/exec"
)

func compilerCommand(uintptr) (*exec.Cmd, string, error) {
	return nil, "", errors.New("compilers' processes need Linux")
}
