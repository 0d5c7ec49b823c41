package clbackend

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime"
	"strconv"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/core/options"
)

// localMemPerItem is what kernels take without asking: a double and a position, in a reduction.
const localMemPerItem = 16

// identityOf returns the text that the quirk table matches.
func identityOf(d *cl.Device) string {
	return fmt.Sprintf("%s %s; %s; %s; %s; %s; %s", d.Type, d.Vendor, d.Name, d.Version, d.Platform, d.Driver, runtime.GOOS)
}

// capabilitiesOf returns what a device reports, less the user's limits and its quirks.
func capabilitiesOf(d *cl.Device, limits options.Limits) impl.Device {
	dev := impl.Device{
		CPU: d.Type == "cpu", ComputeUnits: d.ComputeUnits, VectorWidth: d.VectorWidth, MaxAlloc: lowered(d.MaxAlloc, limits.MaxAlloc),
		LocalMem: lowered(d.LocalMem, limits.LocalMem), LocalMemIsReal: d.LocalMemIsReal,
		FP16: d.Has("cl_khr_fp16") && !limits.NoFP16, FP64: d.Has("cl_khr_fp64") && !limits.NoFP64,
		Subgroups: d.Subgroups, ComputeCapability: d.ComputeCapability, Tested: impl.Tested(identityOf(d)),
		Documented: limits.Documented,
	}
	if dev.FP16 {
		dev.MatrixLanes, dev.GFX = d.MatrixLanes, gfxOf(d)
	}
	for _, extension := range []string{impl.ArmDots, impl.KhronosDots} {
		if d.Has(extension) {
			dev.IntegerDots = extension
		}
	}
	dev.Subnormals = d.Subnormals
	dev.MaxWorkGroup = min(lowered(d.MaxWorkGroup, limits.WorkGroup), max(dev.LocalMem/localMemPerItem, 1))
	if d.Images {
		dev.ImageWidth = impl.PowerOfTwo(lowered(d.ImageWidth, limits.ImageWidth)+1) / 2
		dev.ImageHeight, dev.ImageLength, dev.ImageReads, dev.ImageWrites = d.ImageHeight, d.ImageBufferSize, d.ImageReads, d.ImageWrites
		dev.ImagesShareSlabs = d.ImagePitch > 0 && min(dev.ImageWidth, mem.UsualWidth)%d.ImagePitch == 0
		dev.PrefersImages = !dev.CPU && !dev.LocalMemIsReal
	}
	for _, quirk := range impl.QuirksOf(identityOf(d)) {
		if quirk.Apply != nil {
			quirk.Apply(&dev)
		}
	}
	return dev
}

// Mesa has the same GPUs, and not their built-in functions.
var gfxName = regexp.MustCompile(`^AMD Accelerated Parallel Processing; gfx(1\d\d)[0-9a-f]\b`)

func gfxOf(d *cl.Device) (architecture int) {
	if match := gfxName.FindStringSubmatch(d.Platform + "; " + d.Name); match != nil {
		architecture, _ = strconv.Atoi(match[1])
	}
	return architecture
}

func lowered(reported, limit int) int { return min(reported, cmp.Or(limit, reported)) }

// HasDoubles reports whether kernels can compute in float64.
func (b *Backend) HasDoubles() bool { return b.capabilities.FP64 }
