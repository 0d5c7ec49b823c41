package cl

import (
	"testing"

	"github.com/ort-cl/ort_cl/core/status"
)

var workstation = []*Device{
	{Index: 0, Type: "cpu", Name: "cpu-skylake", Platform: "Portable Computing Language", GlobalMem: 128 << 30},
	{Index: 1, Type: "gpu", Name: "Intel(R) UHD Graphics", UnifiedMemory: true, GlobalMem: 64 << 30},
	{Index: 2, Type: "gpu", Name: "GeForce RTX 3060", Vendor: "NVIDIA", GlobalMem: 12 << 30, UUID: "0a1b2c3d-0000-1111-2222-333344445555"},
	{Index: 3, Type: "gpu", Name: "GeForce RTX 4090", Vendor: "NVIDIA", GlobalMem: 24 << 30},
}

func TestChoose(t *testing.T) {
	const unset, none = -1, -1
	for _, c := range []struct {
		device   string
		id, want int
	}{
		{"", unset, 3}, {" GPU ", unset, 3}, {"cpu", unset, 0}, {"1", unset, 1}, {"3060", unset, 2}, {"uhd", unset, 1},
		{"portable", unset, 0}, {"GPU-0a1b2c3d-0000-1111-2222-333344445555", unset, 2}, {"", 0, 1}, {"nvidia", 0, 2},
		{"radeon", unset, none}, {"4", unset, none}, {"", 3, none}, {"accelerator", unset, none},
	} {
		got, err := Choose(workstation, c.device, c.id)
		if c.want == none {
			wantError(t, err, status.NoDevice, "3: GeForce RTX 4090")
		} else if err != nil || got.Index != c.want {
			t.Errorf("device=%q, device_id=%d: got %v, %v; want device %d", c.device, c.id, got, err, c.want)
		}
	}
}

func TestOnlyTheDefaultSettlesForACPU(t *testing.T) {
	if got := try(Choose(workstation[:1], "", -1)).must(t); got.Type != "cpu" {
		t.Errorf("chose %v", got)
	}
	wantError(t, try(Choose(workstation[:1], "gpu", -1)).err, status.NoDevice, `device="gpu"`)
	wantError(t, try(Choose(workstation[:1], "", 0)).err, status.NoDevice, "device_id=0")
}
