package clbackend

import (
	"fmt"
	"os"
	"testing"
)

// tally notes whether a test gets to use a capability, in the file ORT_CL_TEST_TALLY. From that, scripts/test-devices
// learns whether each was tested anywhere.
func tally(t testing.TB, capability string, present bool) {
	t.Cleanup(func() {
		if path := os.Getenv("ORT_CL_TEST_TALLY"); path != "" {
			file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
			succeed(t, err)
			_, err = fmt.Fprintf(file, "%s\t%t\t%s\n", capability, present && !t.Skipped(), t.Name())
			succeed(t, err, file.Close())
		}
	})
}

// needs skips a test unless it can use a capability.
func needs(t testing.TB, capability string, present bool) {
	t.Helper()
	tally(t, capability, present)
	if !present {
		t.Skipf("this device or build lacks %s", capability)
	}
}
