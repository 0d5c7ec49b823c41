package cl

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ort-cl/ort_cl/core/status"
)

func TestDiscoveryExplainsFindingNothing(t *testing.T) {
	vendors := t.TempDir()
	succeed(t, os.WriteFile(filepath.Join(vendors, "stale.icd"), []byte("libuninstalled.so\n"), 0o600))
	for _, c := range []struct {
		where places
		says  []string
	}{
		{places{}, []string{"no OpenCL loader", "pocl-opencl-icd"}},
		{places{vendorDir: vendors}, []string{"libuninstalled.so can't be loaded"}},
		{places{library: "libabsent.so"}, []string{"ORT_CL_LIBRARY", "libabsent.so can't be loaded"}},
		{places{library: "libm.so.6"}, []string{"is not an OpenCL library"}},
	} {
		wantError(t, try(discover(c.where)).err, status.NoDevice, c.says...)
	}
}

func TestDriversWorkWithoutALoader(t *testing.T) {
	const vendors = "/etc/OpenCL/vendors"
	drivers := registeredDrivers(vendors)
	if len(drivers) == 0 {
		t.Skipf("no driver is registered in %s", vendors)
	}
	try(Devices()).must(t) // It guards the signal handlers while the drivers start.
	direct := try(discover(places{vendorDir: vendors})).must(t)
	for _, device := range direct {
		exercise(t, newRig(t, device))
	}
	twice := try(discover(places{loaders: loaderNames, vendorDir: vendors, drivers: drivers})).must(t)
	// A loader may know of drivers that aren't registered.
	twice = slices.DeleteFunc(twice, func(d *Device) bool {
		return !slices.ContainsFunc(direct, func(known *Device) bool { return known.Platform == d.Platform })
	})
	if len(twice) != len(direct) {
		t.Errorf("reaching each driver in several ways gives %v, want %v", twice, direct)
	}
}

func TestFaultsStayRecoverableOnceADriverHasCompiled(t *testing.T) {
	defaultRig(t)
	defer func() {
		if recover() == nil {
			t.Error("dereferencing nil didn't panic")
		}
	}()
	t.Log(map[string]*Device{}["absent"].Name)
}
