package cl

import (
	"strconv"
	"testing"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/standin"
)

func TestEachCallOfDiscoveryMayFail(t *testing.T) {
	if try(Choose(try(Devices()).must(t), "", -1)).must(t).Type != "cpu" {
		t.Skip("the stand-in driver wraps a CPU runtime")
	}
	driver := standin.Open(t, standin.Settings{"command_buffer": "1.0.0"})
	want := try(DevicesOf(driver.Path)).must(t)[0]
	for n := range driver.Count("calls") {
		driver.Set(t, standin.Settings{"fail_at": strconv.Itoa(n + 1), "fail_with": "-6"})
		// Only what a device can do without may go missing.
		if got, err := DevicesOf(driver.Path); err != nil {
			wantError(t, err, status.NoDevice, "CL_OUT_OF_HOST_MEMORY")
		} else if got[0].Name != want.Name || got[0].MaxAlloc != want.MaxAlloc || got[0].MaxWorkGroup != want.MaxWorkGroup {
			t.Errorf("after call %d failed, the device is %+v", n+1, got[0])
		}
	}
}
