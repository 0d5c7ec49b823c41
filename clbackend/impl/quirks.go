package impl

import (
	"cmp"
	"regexp"
	"slices"
)

// Quirk is something that a driver does, and what is done about it.
type Quirk struct {
	// Devices is a regular expression over a device's identity: "type vendor; name; version; platform; driver; GOOS".
	Devices string `json:"-"`
	Symptom string `json:"symptom"`
	Remedy  string `json:"remedy"`
	Source  string `json:"source"`
	// Apply is nil where the remedy costs nothing, and so is used on every device.
	Apply func(*Device) `json:"-"`
}

// Workarounds are what quirks ask of the back end. The zero value asks nothing.
type Workarounds struct {
	// FlushEvery is the most launches that may be queued without a flush.
	FlushEvery int
	// LongestLaunch is the most work-items in a launch. More are launched in pieces.
	LongestLaunch                           int
	NoRequiredSize, NoPrivateCasts          bool
	IgnoreKernelLimits, AvoidCommandBuffers bool
	// TryLaunches has each new kernel launched once to do nothing, since only that shows whether it can be.
	TryLaunches bool
	// NoUniformLoads hides from the compiler that work-items load from the same address.
	NoUniformLoads bool
	// SkipsRounding says that the compiler removes a conversion to float16 and back.
	SkipsRounding bool
}

// Quirks is the table. Of two entries that set the same thing, the later wins.
var Quirks = []Quirk{
	{`Mali`, "Local memory is ordinary DRAM", "Kernels without local tiling, which read images", "github.com/microsoft/onnxruntime/pull/23830",
		func(d *Device) { d.LocalMemIsReal, d.PrefersImages = false, true }},
	{`Mali`, "Stalls without flushes", "Flush every 24 kernels", "LiteRT's OpenCL delegate",
		func(d *Device) { d.FlushEvery = 24 }},
	{`PowerVR`, "Stalls without flushes", "Flush every 8 kernels", "LiteRT's OpenCL delegate",
		func(d *Device) { d.FlushEvery = 8 }},
	{`Adreno\D*[3-5]\d\d`, "Stalls without flushes", "Flush every 16 kernels", "LiteRT's OpenCL delegate",
		func(d *Device) { d.FlushEvery = 16 }},
	{`Adreno`, "About 1 GB an allocation", "Larger weights are split", "github.com/ggml-org/llama.cpp/issues/14403",
		func(d *Device) { d.MaxAlloc = min(d.MaxAlloc, 1<<30) }},
	{`Adreno`, "A long cache exceeds the 1-D image limit", "Caches are buffers", "github.com/ggml-org/llama.cpp/issues/18970", nil},
	{`Adreno`, "Pointer casts on private vectors miscompile", "Halves are converted with cl_khr_fp16", "ggml's OpenCL back end",
		func(d *Device) { d.NoPrivateCasts = true }},
	{`Adreno`, "reqd_work_group_size is slower", "Kernels leave it out", "CLBlast",
		func(d *Device) { d.NoRequiredSize = true }},
	{`Mali|Adreno`, "The GPU is reset after a kernel of about half a second", "Launches are split at 2^16 work-items",
		"Arm's and Qualcomm's OpenCL guides", splitAt(1 << 16)},
	{`Mali|Adreno`, "Launching a kernel that needs too many registers gives CL_OUT_OF_RESOURCES", "Each kernel is tried, and one that is refused gives way",
		"Arm's and Qualcomm's OpenCL guides", func(d *Device) { d.TryLaunches = true }},
	{`Mali|Adreno|PowerVR`, "On Android the library's name and place vary", "Each is tried", "MNN's loader", nil},
	{`^gpu Intel`, "Buffers above 4 GB need opting in", "Slabs are smaller", "compute-runtime's programmer's guide",
		func(d *Device) { d.MaxAlloc = min(d.MaxAlloc, 1<<32-1<<20) }},
	{`^gpu Intel`, "fp64 may be absent", "Only a model's own doubles reach a kernel", "compute-runtime's programmer's guide", nil},
	{`^gpu Intel`, "Calls hang after CL_OUT_OF_RESOURCES", "The context counts as lost", "github.com/openvinotoolkit/openvino/issues/16724", nil},
	// A product's work-items then make about 2^38 multiplications at most, which is a second or two on a laptop.
	{`^gpu Intel`, "A GPU that drives a display is reset during a long kernel", "Launches are split at 2^20 work-items",
		"github.com/intel/compute-runtime/issues/904", splitAt(1 << 20)},
	{`^gpu .*; windows$`, "Windows resets a GPU after a kernel of two seconds", "Launches are split at 2^20 work-items",
		"Microsoft's documentation of timeout detection and recovery", splitAt(1 << 20)},
	{`^cpu .*; Intel\(R\) OpenCL`, "A kernel that one work-item of a group runs makes later ones miscompile", "Such a group has one work-item",
		"Measured on Intel's CPU runtime 2026.2", nil},
	{`^cpu .*; Intel\(R\) OpenCL`, "Each replay of a command buffer leaks about 2 KB a launch", "replay=auto uses the launch list",
		"Measured on Intel's CPU runtime 2026.2", func(d *Device) { d.AvoidCommandBuffers = true }},
	{`rusticl`, "No devices without RUSTICL_ENABLE", "The error for no device says so", "Mesa's documentation", nil},
	{`rusticl`, "A conversion to float16 and back is optimised away", "The sign is converted apart",
		"Measured on Mesa 26.1", func(d *Device) { d.SkipsRounding = true }},
	{`llvmpipe`, "It runs work-items in step, as a GPU does, and takes minutes to compile a CPU's kernels", "It gets a GPU's kernels",
		"Measured on Mesa 25.0", func(d *Device) { d.CPU, d.LocalMemIsReal = false, true }},
	{`llvmpipe`, "A load that work-items share is made even when all of them skip it, and may crash", "Each work-item gets its own address",
		"Measured on Mesa 26.1", func(d *Device) { d.NoUniformLoads = true }},
	{`^gpu NVIDIA`, "A kernel's work-group limit may read below a size that it can run", "Only the device's limit counts",
		"A precaution: every kernel runs on an H100 without the query", func(d *Device) { d.IgnoreKernelLimits = true }},
	{`Portable Computing Language`, "Command buffers are slower than launching", "replay=auto uses the launch list",
		"Measured on PoCL 3.1 and 7.1", func(d *Device) { d.AvoidCommandBuffers = true }},
	{`Portable Computing Language; 3\.`, "A command buffer doesn't capture arguments", "Each launch has its own kernel",
		"Measured on PoCL 3.1", nil},
	{``, "A kernel's work-group limit can be below the device's", "Each is queried, and a smaller variant built",
		"Arm's OpenCL developer guide", nil},
	{``, "Only 65,536 pixels are promised in a 1-D buffer image", "The limit is queried, and larger weights stay in buffers",
		"The OpenCL specification", nil},
}

// splitAt keeps a shorter limit that another entry has set.
func splitAt(items int) func(*Device) {
	return func(d *Device) { d.LongestLaunch = min(cmp.Or(d.LongestLaunch, items), items) }
}

// QuirksOf returns the quirks of the device with an identity.
func QuirksOf(identity string) []Quirk {
	return slices.DeleteFunc(slices.Clone(Quirks), func(q Quirk) bool { return !regexp.MustCompile(q.Devices).MatchString(identity) })
}

var tested = regexp.MustCompile(`^gpu NVIDIA.*; NVIDIA H[12]00|^cpu .*; Portable Computing Language; 3\.1\b|^cpu .*; Intel\(R\) OpenCL; 2026\.`)

// Tested reports whether the project's tests run on a device and driver. On others, kernels are checked at first use.
func Tested(identity string) bool { return tested.MatchString(identity) }
