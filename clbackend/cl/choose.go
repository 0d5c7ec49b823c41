package cl

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/core/status"
)

var warnedOfNoGPU atomic.Bool

// Choose finds a device, and announces it.
func Choose(devices []*Device, device string, deviceID int) (*Device, error) {
	chosen, err := Find(devices, device, deviceID)
	if err == nil {
		Announce(chosen, strings.TrimSpace(device) == "" && deviceID < 0)
	}
	return chosen, err
}

// Find applies the options device and device_id, which are "" and -1 when unset. Given both, deviceID counts among
// the devices that device matches.
func Find(devices []*Device, device string, deviceID int) (*Device, error) {
	wanted := strings.ToLower(strings.TrimSpace(device))
	candidates := devices
	if wanted != "" || deviceID >= 0 {
		wanted = cmp.Or(wanted, "gpu")
		candidates = matching(devices, wanted)
	}
	if len(candidates) <= max(deviceID, 0) {
		request := fmt.Sprintf("device=%q", wanted)
		if deviceID >= 0 {
			request += fmt.Sprintf(" with device_id=%d", deviceID)
		}
		return nil, status.Errorf(status.NoDevice, "no OpenCL device matches %s%s; the devices are %v; "+
			"choose by gpu, cpu, an index, a UUID or part of a name", request, hiddenGPUNote(), devices)
	}
	if deviceID >= 0 {
		return candidates[deviceID], nil
	}
	return slices.MaxFunc(candidates, compareDevices), nil
}

// Announce logs that a device is about to be used. If nobody asked for it and it is no GPU, that is a warning.
func Announce(chosen *Device, automatic bool) {
	if automatic && !isGPU(chosen) && !warnedOfNoGPU.Swap(true) {
		status.Logf(status.Warning, "no OpenCL GPU was found%s; using %s (%s), which is much slower. "+
			"Install the GPU's OpenCL driver, or set device=%s to silence this", hiddenGPUNote(), chosen.Name, chosen.Platform, chosen.Type)
	}
	status.Logf(status.Info, "using device %v", chosen)
}

// matching returns the devices that fit the first reading of wanted that any device fits.
func matching(devices []*Device, wanted string) []*Device {
	// A longer number is a model number, such as 4090.
	const maxIndexDigits = 2
	index, err := strconv.Atoi(wanted)
	readings := []func(*Device) bool{
		func(d *Device) bool { return d.UUID != "" && bareUUID(d.UUID) == bareUUID(wanted) },
		func(d *Device) bool { return strings.Contains(strings.ToLower(d.Name), wanted) },
		func(d *Device) bool { return strings.Contains(strings.ToLower(d.Vendor+" "+d.Platform), wanted) },
	}
	switch {
	case wanted == "gpu", wanted == "cpu", wanted == "accelerator":
		readings = []func(*Device) bool{func(d *Device) bool { return d.Type == wanted }}
	case err == nil && len(wanted) <= maxIndexDigits:
		readings = []func(*Device) bool{func(d *Device) bool { return d.Index == index }}
	}
	for _, fits := range readings {
		if found := slices.DeleteFunc(slices.Clone(devices), func(d *Device) bool { return !fits(d) }); len(found) > 0 {
			return found
		}
	}
	return nil
}

// bareUUID also accepts the spelling of nvidia-smi, GPU-xxxxxxxx-....
func bareUUID(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, "gpu-"), "-", "")
}

// compareDevices ranks discrete GPUs above integrated ones, and those above the rest. Within a class it goes by memory,
// as compute units don't compare between vendors. Memory is taken in whole GiB, so that like cards tie.
func compareDevices(a, b *Device) int {
	return cmp.Or(cmp.Compare(class(a), class(b)), cmp.Compare(a.GlobalMem>>30, b.GlobalMem>>30),
		cmp.Compare(a.ComputeUnits, b.ComputeUnits))
}

func class(d *Device) int {
	switch {
	case isGPU(d) && !d.UnifiedMemory:
		return 3
	case isGPU(d):
		return 2
	case d.Type == "cpu":
		return 1
	}
	return 0
}
