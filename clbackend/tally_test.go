package clbackend

import (
	"fmt"
	"os"
	"testing"
)

// needs skips a test unless the device has a capability. Either way it adds a line to the file ORT_CL_TEST_TALLY, from
// which scripts/test-devices learns whether each capability was tested anywhere.
func needs(t testing.TB, capability string, present bool) {
	t.Helper()
	t.Cleanup(func() {
		if path := os.Getenv("ORT_CL_TEST_TALLY"); path != "" {
			file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
			succeed(t, err)
			_, err = fmt.Fprintf(file, "%s\t%s\n", capability, map[bool]string{true: "skipped", false: "ran"}[t.Skipped()])
			succeed(t, err, file.Close())
		}
	})
	if !present {
		t.Skipf("this device or build lacks %s", capability)
	}
}
