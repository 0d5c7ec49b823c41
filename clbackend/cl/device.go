package cl

import (
	"fmt"
	"slices"
	"strings"
)

// Device is an OpenCL device and what it reports. Sizes are in bytes, and those of images in pixels.
type Device struct {
	// Index is the position in the list from Devices.
	Index int
	// Version is the OpenCL version, and Driver is the driver's own. UUID is empty if the driver has none.
	Name, Vendor, Platform, Driver, Version, UUID string
	// Type is "gpu", "cpu" or "accelerator".
	Type       string
	Extensions []string

	ComputeUnits, VectorWidth, MaxWorkGroup, LocalMem, MaxAlloc, GlobalMem int
	// LocalMemIsReal is false where local memory is only a part of global memory.
	LocalMemIsReal, Images, UnifiedMemory    bool
	ImageWidth, ImageHeight, ImageBufferSize int
	// ImageReads and ImageWrites bound a kernel's image arguments.
	ImageReads, ImageWrites int
	// ImagePitch is what the width of a 2-D image over a buffer must be a multiple of, and 0 if there are none.
	ImagePitch int
	// ArgumentBytes bounds a kernel's arguments together.
	ArgumentBytes int
	// ExactDivision says that float division and square roots can be rounded correctly.
	ExactDivision bool
	// Subnormals says that floats keep those, and are not flushed to zero.
	Subnormals bool
	// Subgroups is the -cl-std under which kernels can use subgroups, or empty.
	Subgroups string
	// CommandBuffers is the revision of cl_khr_command_buffer, or empty if that can't be used.
	CommandBuffers string
	// ComputeCapability is NVIDIA's major*10+minor, and 0 on other devices.
	ComputeCapability int
	// MatrixLanes is the size of the subgroups of cl_intel_subgroup_matrix_multiply_accumulate, or 0.
	MatrixLanes int
	// VendorID is the PCI id, or one from Khronos.
	VendorID int

	object
	platform       *platform
	commandBuffers commandBufferSupport
}

// Has reports whether the device has an extension.
func (d *Device) Has(extension string) bool { return slices.Contains(d.Extensions, extension) }

func (d *Device) String() string {
	return fmt.Sprintf("%d: %s (%s, %s)", d.Index, d.Name, d.Type, d.Platform)
}

func isGPU(d *Device) bool { return d.Type == "gpu" }

// Names for clGetPlatformInfo and clGetDeviceInfo.
const (
	platformName           = 0x0902
	deviceType             = 0x1000
	deviceVendorID         = 0x1001
	deviceFloatWidth       = 0x103A
	deviceComputeUnits     = 0x1002
	deviceMaxWorkGroup     = 0x1004
	deviceMaxWorkItemSizes = 0x1005
	deviceImageReads       = 0x100E
	deviceImageWrites      = 0x100F
	deviceMaxAlloc         = 0x1010
	deviceImageWidth       = 0x1011
	deviceImageHeight      = 0x1012
	deviceImageSupport     = 0x1016
	deviceArgumentBytes    = 0x1017
	deviceFloatConfig      = 0x101B
	deviceGlobalMem        = 0x101F
	deviceLocalMemType     = 0x1022
	deviceLocalMem         = 0x1023
	deviceLittleEndian     = 0x1026
	deviceAvailable        = 0x1027
	deviceHasCompiler      = 0x1028
	deviceName             = 0x102B
	deviceVendor           = 0x102C
	driverVersion          = 0x102D
	deviceProfile          = 0x102E
	deviceVersion          = 0x102F
	deviceExtensions       = 0x1030
	deviceUnifiedMemory    = 0x1035
	deviceImageBufferSize  = 0x1040
	deviceImagePitch       = 0x104A
	deviceUUID             = 0x106A
	deviceCapabilityMajor  = 0x4000
	deviceCapabilityMinor  = 0x4001
	deviceSubgroupSizes    = 0x4108
)

// properties reads a device's properties, and keeps the first error.
type properties struct {
	object
	err error
}

func property[T any](p *properties, name uintptr) (value T) {
	if p.err == nil {
		value, p.err = query[T](p.object, getDeviceInfo, name)
	}
	return value
}

func (p *properties) text(name uintptr) (value string) {
	if p.err == nil {
		value, p.err = queryText(p.object, getDeviceInfo, name)
	}
	return value
}

func (p *properties) uint(name uintptr) int  { return int(property[uint32](p, name)) }
func (p *properties) ulong(name uintptr) int { return int(property[uint64](p, name)) }
func (p *properties) size(name uintptr) int  { return int(property[uintptr](p, name)) }

// describe reads a device's properties, and refuses one that can't run the kernels.
func describe(owner *platform, handle uintptr) (*Device, error) {
	const dedicatedLocalMem, subnormals, correctlyRounded = 1, 1, 1 << 7
	p := &properties{object: object{owner.library, handle}}
	d := &Device{
		object:         p.object,
		platform:       owner,
		Name:           p.text(deviceName),
		Vendor:         p.text(deviceVendor),
		VendorID:       p.uint(deviceVendorID),
		Driver:         p.text(driverVersion),
		Version:        p.text(deviceVersion),
		Type:           typeName(p.ulong(deviceType)),
		Extensions:     strings.Fields(p.text(deviceExtensions)),
		ComputeUnits:   p.uint(deviceComputeUnits),
		VectorWidth:    p.uint(deviceFloatWidth),
		LocalMem:       p.ulong(deviceLocalMem),
		MaxAlloc:       p.ulong(deviceMaxAlloc),
		GlobalMem:      p.ulong(deviceGlobalMem),
		LocalMemIsReal: p.uint(deviceLocalMemType) == dedicatedLocalMem,
		Images:         p.uint(deviceImageSupport) != 0,
		ArgumentBytes:  p.size(deviceArgumentBytes),
		ExactDivision:  p.ulong(deviceFloatConfig)&correctlyRounded != 0,
		Subnormals:     p.ulong(deviceFloatConfig)&subnormals != 0,
		// Launches are one-dimensional, so the first axis's limit applies too. Devices have three axes; 8 leaves room.
		MaxWorkGroup: min(p.size(deviceMaxWorkGroup), int(property[[8]uintptr](p, deviceMaxWorkItemSizes)[0])),
	}
	littleEndian, hasLongs := p.uint(deviceLittleEndian) != 0, p.text(deviceProfile) != "EMBEDDED_PROFILE" || d.Has("cles_khr_int64")
	usable := p.uint(deviceAvailable) != 0 && p.uint(deviceHasCompiler) != 0
	switch {
	case p.err != nil:
		return nil, p.err
	case strings.HasPrefix(d.Version, "OpenCL 1.0"), strings.HasPrefix(d.Version, "OpenCL 1.1"):
		return nil, fmt.Errorf("%s has only %s, and 1.2 is needed", d.Name, d.Version)
	case !usable:
		return nil, fmt.Errorf("%s is unavailable, or has no compiler", d.Name)
	case !littleEndian, !hasLongs:
		return nil, fmt.Errorf("%s is big-endian, or has no 64-bit integers", d.Name)
	}
	p.describeOptional(d)
	if p.err != nil {
		return nil, p.err
	}
	// This query is deprecated, and a driver that has dropped it is still usable.
	unified, err := query[uint32](p.object, getDeviceInfo, deviceUnifiedMemory)
	d.UnifiedMemory = err == nil && unified != 0
	if d.Platform, err = queryText(owner.object, getPlatformInfo, platformName); err != nil {
		return nil, err
	}
	return d, nil
}

func (p *properties) describeOptional(d *Device) {
	if d.Images {
		d.ImageWidth, d.ImageHeight = p.size(deviceImageWidth), p.size(deviceImageHeight)
		d.ImageBufferSize = p.size(deviceImageBufferSize)
		d.ImageReads, d.ImageWrites = p.uint(deviceImageReads), p.uint(deviceImageWrites)
		if d.Has("cl_khr_image2d_from_buffer") {
			d.ImagePitch = max(p.uint(deviceImagePitch), 1)
		}
	}
	switch {
	case d.Has("cl_intel_subgroups"):
		d.Subgroups = "CL1.2"
	case strings.HasPrefix(d.Version, "OpenCL 1."):
	case strings.HasPrefix(d.Version, "OpenCL 2."):
		if d.Has("cl_khr_subgroups") {
			d.Subgroups = "CL2.0"
		}
	// Mesa has OpenCL 3.0's subgroups without this extension, which also promises that each makes progress by itself.
	case d.Has("cl_khr_subgroups"), d.Has("cl_khr_subgroup_shuffle"):
		d.Subgroups = "CL3.0"
	}
	d.describeCommandBuffers()
	if d.Has("cl_nv_device_attribute_query") {
		d.ComputeCapability = 10*p.uint(deviceCapabilityMajor) + p.uint(deviceCapabilityMinor)
	}
	if d.Has("cl_intel_subgroup_matrix_multiply_accumulate") {
		// The instruction needs the smallest size that there is.
		if sizes := property[[8]uintptr](p, deviceSubgroupSizes); slices.Contains(sizes[:], 8) {
			d.MatrixLanes = 8
		} else if slices.Contains(sizes[:], 16) {
			d.MatrixLanes = 16
		}
	}
	if d.Has("cl_khr_device_uuid") {
		if id := property[[16]byte](p, deviceUUID); id != [16]byte{} {
			d.UUID = fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
		}
	}
}

func typeName(bits int) string {
	const cpuBit, gpuBit = 1 << 1, 1 << 2
	switch {
	case bits&gpuBit != 0:
		return "gpu"
	case bits&cpuBit != 0:
		return "cpu"
	}
	return "accelerator"
}
