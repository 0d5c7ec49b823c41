package ortep

// #include "bridge.h"
import "C"

import (
	"runtime/cgo"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/ort-cl/ort_cl/clbackend"
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/hostenv"
)

// offer is an OpenCL device as ORT sees it. It lasts as long as the process.
type offer struct {
	device               *cl.Device
	hardware, memoryInfo ref
	memory               *memory
}

// offers is indexed by the number that ORT knows a device by. GPUs come first, so that device_id means the nth GPU.
var offers = sync.OnceValue(func() (all []*offer) {
	devices, err := clbackend.Devices()
	if err != nil {
		return nil
	}
	kinds := []string{"gpu", "accelerator", "cpu"}
	hardwareTypes := []int{C.k_OrtHardwareDeviceType_GPU, C.k_OrtHardwareDeviceType_NPU, C.k_OrtHardwareDeviceType_CPU}
	for i, kind := range kinds {
		for _, device := range devices {
			if device.Type == kind {
				all = append(all, newOffer(device, hardwareTypes[i], len(all)))
			}
		}
	}
	return all
})

// newOffer makes its own hardware device, since ORT's list can't be matched to OpenCL's, and in a container has no GPU.
func newOffer(device *cl.Device, hardwareType, id int) *offer {
	// Python's devices have no alignment, and ORT would copy a bound cache that differed from this in any way.
	const alignment = 0
	return &offer{
		device:   device,
		hardware: get[ref](C.OrtEpApi_CreateHardwareDevice, hardwareType, device.VendorID, id, device.Vendor, 0),
		memoryInfo: get[ref](C.OrtApi_CreateMemoryInfo_V2, "OpenCL", C.k_OrtMemoryInfoDeviceType_GPU, C.MEMORY_VENDOR, id,
			C.k_OrtDeviceMemoryType_DEFAULT, alignment, C.k_OrtDeviceAllocator),
		memory: &memory{device: device, allocators: map[ref]ref{}},
	}
}

func offerOf(device *cl.Device) *offer {
	return offers()[slices.IndexFunc(offers(), func(o *offer) bool { return o.device == device })]
}

//export epListDevices
func epListDevices(into *ref, room C.size_t, count *C.size_t) ref {
	return enter(func() {
		hostenv.Refresh()
		// Asked for the provider by name, ORT takes its first device.
		opts := must(options.Parse(nil))
		best := offerOf(must(cl.Find(must(clbackend.Devices()), opts.Device, opts.DeviceID)))
		listed := append([]*offer{best}, slices.DeleteFunc(slices.Clone(offers()), func(o *offer) bool { return o == best })...)
		if len(listed) > int(room) {
			status.Logf(status.Warning, "ONNX Runtime lists only %d of the %d devices; the option device reaches all", room, len(listed))
			listed = listed[:room]
		}
		for i, o := range listed {
			unsafe.Slice(into, room)[i] = o.describe()
		}
		*count = C.size_t(len(listed))
	})
}

// describe returns a new OrtEpDevice.
func (o *offer) describe() ref {
	d := o.device
	metadata := newPairs(map[string]string{"index": strconv.Itoa(d.Index), "name": d.Name, "platform": d.Platform, "uuid": d.UUID})
	defer invoke(C.OrtApi_ReleaseKeyValuePairs, metadata)
	described := get[ref](C.OrtEpApi_CreateEpDevice, &C.factory, o.hardware, metadata, 0)
	call(C.OrtEpApi_EpDevice_AddAllocatorInfo, described, o.memoryInfo)
	return described
}

//export epCreateProvider
func epCreateProvider(hardware *ref, count C.size_t, sessionOptions ref, result *ref) ref {
	return enter(func() {
		hostenv.Refresh()
		config := configOf(sessionOptions)
		given := providerOptions(config)
		delete(given, C.ANNOUNCE_KEY)
		opts := must(options.Parse(given))
		chosen := chooseDevice(unsafe.Slice(hardware, count), given, opts)
		p := newProvider(offerOf(chosen).memory, opts, sessionOptions, config)
		*result = allocated(C.new_provider(C.uintptr_t(cgo.NewHandle(p))))
	})
}

// chooseDevice lets a session's options outrank ORT's choice, which is often just the first in its list. The environment
// had its say when that list was made.
func chooseDevice(hardware []ref, given map[string]string, opts options.Options) *cl.Device {
	_, hasDevice := given["device"]
	_, hasID := given["device_id"]
	if hasDevice || hasID {
		return must(clbackend.Choose(opts))
	}
	var selected []*cl.Device
	for _, o := range offers() {
		if slices.Contains(hardware, o.hardware) {
			selected = append(selected, o.device)
		}
	}
	chosen := must(cl.Find(selected, "", -1))
	// The first offer is a GPU, if there is one.
	cl.Announce(chosen, opts.Device == "" && opts.DeviceID < 0 && offers()[0].device.Type != "gpu")
	return chosen
}

func configOf(sessionOptions ref) map[string]string {
	entries := get[ref](C.OrtApi_GetSessionOptionsConfigEntries, sessionOptions)
	defer invoke(C.OrtApi_ReleaseKeyValuePairs, entries)
	return readPairs(entries)
}

func providerOptions(config map[string]string) map[string]string {
	given := map[string]string{}
	for key, value := range config {
		if name, ours := strings.CutPrefix(strings.ToLower(key), "ep."+strings.ToLower(C.PROVIDER_NAME)+"."); ours {
			given[strings.TrimSpace(name)] = value
		}
	}
	return given
}

// host guards ORT's environment, to which epAppend keeps one reference: the registration would end with the last.
var host struct {
	sync.Mutex
	environment ref
}

//export epAppend
func epAppend(sessionOptions ref, useFP16, autoTune C.int) ref {
	return enter(func() {
		if sessionOptions == 0 {
			status.Throw(status.InvalidArgument, "the session options are NULL")
		}
		status.Check(options.Check("enable_auto_tune", strconv.Itoa(int(autoTune))))
		host.Lock()
		defer host.Unlock()
		if host.environment == 0 {
			host.environment = get[ref](C.OrtApi_CreateEnv, C.k_ORT_LOGGING_LEVEL_WARNING, "ort_cl")
		}
		if firstDevice() == 0 {
			call(C.OrtApi_RegisterExecutionProviderLibrary, host.environment, C.PROVIDER_NAME, C.own_path())
		}
		var texts []*C.char
		for _, text := range []string{"use_fp16", "enable_auto_tune", strconv.FormatBool(useFP16 != 0), strconv.Itoa(int(autoTune))} {
			texts = append(texts, C.CString(text))
			defer C.free(unsafe.Pointer(texts[len(texts)-1]))
		}
		call(C.OrtApi_SessionOptionsAppendExecutionProvider_V2, sessionOptions, host.environment, []ref{firstDevice()}, 1,
			texts[:2], texts[2:], 2)
		call(C.OrtApi_AddSessionConfigEntry, sessionOptions, C.HAS_PLUGIN, "1")
	})
}

// firstDevice returns the provider's first OrtEpDevice, or 0 if it isn't registered.
func firstDevice() ref {
	var devices ref
	count := get[int](C.OrtApi_GetEpDevices, host.environment, &devices)
	for _, device := range at[ref](devices, count) {
		if text(invoke(C.OrtApi_EpDevice_EpName, device)) == C.PROVIDER_NAME {
			return device
		}
	}
	return 0
}
