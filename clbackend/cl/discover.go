package cl

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ort-cl/ort_cl/core/status"
)

// Devices lists the usable devices, and is an error when there is none. It searches until it finds some, and then
// always gives those; don't change the result.
func Devices() (_ []*Device, err error) {
	discovered.Lock()
	defer discovered.Unlock()
	if discovered.devices == nil {
		discovered.devices, err = discover(places{
			library:   os.Getenv("ORT_CL_LIBRARY"),
			loaders:   loaderNames,
			vendorDir: cmp.Or(os.Getenv("OCL_ICD_VENDORS"), "/etc/OpenCL/vendors"),
			drivers:   gpuDriverNames,
		})
	}
	return discovered.devices, err
}

// DevicesOf lists the devices of one library, as ORT_CL_LIBRARY would, and describes them anew each time.
func DevicesOf(library string) ([]*Device, error) { return discover(places{library: library}) }

var discovered struct {
	sync.Mutex
	devices []*Device
}

// process stands for the functions that the host has already linked or preloaded, as Oclgrind and profilers do.
const process = "the process's own OpenCL"

// places is where to look for OpenCL.
type places struct {
	// library, if set, is the only one tried.
	library          string
	loaders, drivers []string
	vendorDir        string
}

// search gathers devices, and notes on whatever looked like OpenCL but gave none.
type search struct {
	devices []*Device
	notes   []string
}

func discover(where places) ([]*Device, error) {
	defer guardSignals()()
	defer guardEnvironment()()
	var s search
	if where.library != "" {
		s.try(where.library, true)
		if len(s.devices) == 0 {
			return nil, status.Errorf(status.NoDevice, "ORT_CL_LIBRARY: %s; correct the variable, or unset it to search the usual places",
				strings.Join(s.notes, "; "))
		}
		return s.devices, nil
	}
	if !slices.ContainsFunc(where.loaders, func(name string) bool { return s.try(name, false) }) {
		s.note("no OpenCL loader (%s) is installed", usualLoader)
	}
	// The loader may be missing, or be conda's, which doesn't read the system's folder.
	if !slices.ContainsFunc(s.devices, isGPU) {
		for _, name := range registeredDrivers(where.vendorDir) {
			s.try(name, true)
		}
	}
	if !slices.ContainsFunc(s.devices, isGPU) {
		for _, name := range where.drivers {
			s.try(name, false)
		}
	}
	if len(s.devices) == 0 {
		return nil, status.Errorf(status.NoDevice, "no OpenCL device was found (%s%s); %s",
			strings.Join(s.notes, "; "), hiddenGPUNote(), installAdvice)
	}
	return s.devices, nil
}

func hiddenGPUNote() string {
	if value, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set && (value == "" || value == "-1") {
		return "; CUDA_VISIBLE_DEVICES hides NVIDIA's GPUs from OpenCL too"
	}
	return ""
}

// registeredDrivers reads the names of the libraries from a folder of .icd files.
func registeredDrivers(dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		status.Logf(status.Debug, "looking for OpenCL drivers: %v", err)
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".icd" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			status.Logf(status.Info, "looking for OpenCL drivers: %v", err)
		} else if name := strings.TrimSpace(string(text)); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (s *search) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
	status.Logf(status.Info, format, args...)
}

// try adds a library's devices, and reports whether it could be loaded. Its absence is noted only if it was expected.
func (s *search) try(name string, expected bool) bool {
	var lib *library
	var err error
	if name != process {
		lib, err = openLibrary(name)
	} else if lib = exportsOf(name, wholeProcess); lib == nil {
		return false
	}
	switch {
	case err == nil:
		s.addLibrary(lib)
	case expected || !errors.Is(err, errNotLoaded):
		s.note("%s %v", name, err)
	default:
		status.Logf(status.Debug, "%s %v", name, err)
	}
	return err == nil
}

func (s *search) addLibrary(lib *library) {
	platforms, err := lib.platforms()
	if err != nil {
		s.note("%s: %v", lib.name, err)
		return
	}
	found := 0
	for _, p := range platforms {
		handles, err := p.deviceHandles()
		if err != nil {
			s.note("%s: %v", lib.name, err)
		}
		for _, handle := range handles {
			s.addDevice(p, handle)
		}
		found += len(handles)
	}
	if found == 0 {
		s.note("%s shows no device", lib.name)
	}
}

func (s *search) addDevice(p *platform, handle uintptr) {
	device, err := describe(p, handle)
	if err != nil {
		s.note("%s: passing over a device: %v", p.library.name, err)
		return
	}
	// A driver that is reached twice is loaded once, and gives the same handles. Two copies of it give the same UUID.
	if slices.ContainsFunc(s.devices, func(known *Device) bool {
		return known.handle == handle || known.platform.handle != p.handle && device.UUID != "" &&
			known.UUID == device.UUID && known.Platform == device.Platform && known.Driver == device.Driver
	}) {
		return
	}
	device.Index = len(s.devices)
	s.devices = append(s.devices, device)
}
