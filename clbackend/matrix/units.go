package matrix

import (
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Overlay returns the overlay for Intel's XMX and AMD's WMMA. Single tokens' attention goes to forTokens.
func Overlay(forTokens ...impl.AttentionPlanner) impl.Overlay {
	return impl.Overlay{
		Name:   "matrix",
		Serves: func(dev impl.Device) bool { return dev.MatrixLanes > 0 || dev.GFX >= rdna3 && dev.GFX <= rdna4 },
		Standard: func(dev impl.Device) string {
			if dev.MatrixLanes > 0 && !dev.StandIn {
				return "CL1.2 -cl-intel-256-GRF-per-thread" // A tile's sums alone would fill the usual 128 registers.
			}
			return ""
		},
		Implementations: Implementations(func(dev impl.Device) Unit {
			if dev.MatrixLanes > 0 {
				return intel(dev)
			}
			return amd(dev)
		}, forTokens...),
	}
}

// DotOverlay has the products for devices with instructions for short dot products, which make a unit too.
var DotOverlay = impl.Overlay{
	Name:   "dot",
	Serves: func(dev impl.Device) bool { return dev.IntegerDots != "" || dev.GFX == rdna2 },
	Pays:   func(dev impl.Device) bool { return !dev.CPU },
	Standard: func(dev impl.Device) string {
		if dev.IntegerDots == impl.KhronosDots && dev.GFX != rdna2 {
			return "CL3.0"
		}
		return ""
	},
	Implementations: products("dot", dots),
}

// AMD's architectures, as impl.Device.GFX.
const rdna2, rdna3, rdna4 = 103, 110, 120

var everyType = []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Int8}

func intrinsics(dev impl.Device, name string) string {
	if dev.StandIn {
		return templates.Text("portable", "standin", name+"_standin", name)
	}
	return templates.Text("portable", name)
}

// The tiles' times are those of NVIDIA's of the same shape. Nobody has measured these units.
func intel(dev impl.Device) Unit {
	// The driver counts vector engines, of which a core has 16, or 8 that are twice as wide.
	cores, down := max(dev.ComputeUnits*dev.MatrixLanes/128, 1), 32/dev.MatrixLanes
	return Unit{
		Lanes: dev.MatrixLanes, Rows: dev.MatrixLanes, Adjacent: 4, Intrinsics: intrinsics(dev, "intel"), Blocked: true, Takes: everyType,
		Cores: cores, Keys: 32, HeadPart: 64, HeldQueries: 64,
		Tiles: []Tile{
			{impl.Tile{M: 128, N: 128, Depth: 32, Alone: 380, Shared: 330, Fixed: 4000}, 4, 4},
			{impl.Tile{M: 64, N: 128, Depth: 32, Alone: 300, Shared: 200, Fixed: 2400}, down, 4},
			{impl.Tile{M: 64, N: 64, Depth: 32, Alone: 220, Shared: 120, Fixed: 1800}, down, 2},
			{impl.Tile{M: 32, N: 64, Depth: 32, Alone: 180, Shared: 90, Fixed: 1500}, down, 2},
		},
	}
}

func amd(dev impl.Device) Unit {
	u := Unit{
		Lanes: 32, Rows: 16, Adjacent: 1, Intrinsics: "#define RDNA 3\n" + intrinsics(dev, "amd"), Takes: everyType,
		Cores: dev.ComputeUnits, Keys: 32, HeadPart: 128, HeldQueries: 64,
		Tiles: []Tile{
			{impl.Tile{M: 128, N: 128, Depth: 32, Alone: 380, Shared: 330, Fixed: 4000}, 2, 4},
			{impl.Tile{M: 128, N: 64, Depth: 32, Alone: 290, Shared: 190, Fixed: 2400}, 2, 2},
			{impl.Tile{M: 64, N: 64, Depth: 32, Alone: 220, Shared: 120, Fixed: 1800}, 2, 2},
			{impl.Tile{M: 32, N: 64, Depth: 32, Alone: 180, Shared: 90, Fixed: 1500}, 1, 4},
		},
	}
	if dev.GFX == rdna4 { // Its operands take half the registers.
		u.Adjacent, u.Intrinsics, u.HeldQueries = 4, "#define RDNA 4\n"+intrinsics(dev, "amd"), 128
	}
	return u
}

func dots(dev impl.Device) Unit {
	u := Unit{
		Lanes: 16, Rows: 16, Takes: []tensor.DType{tensor.Int8}, Cores: dev.ComputeUnits,
		Tiles: []Tile{
			{impl.Tile{M: 64, N: 128, Depth: 32, Alone: 900, Shared: 800, Fixed: 2400}, 2, 8},
			{impl.Tile{M: 64, N: 64, Depth: 32, Alone: 700, Shared: 440, Fixed: 1800}, 2, 4},
			{impl.Tile{M: 32, N: 32, Depth: 32, Alone: 500, Shared: 150, Fixed: 1500}, 2, 2},
		},
	}
	if dev.GFX == rdna2 {
		u.Takes = append(u.Takes, tensor.Float16)
	}
	switch {
	case dev.StandIn:
		u.Intrinsics = templates.Text("portable", "standin", "dot")
	case dev.GFX == rdna2:
		u.Intrinsics = "#define AMD_DOTS\n" + templates.Text("portable", "dot")
	case dev.IntegerDots == impl.ArmDots:
		u.Intrinsics = "#define ARM_DOTS\n" + templates.Text("portable", "dot")
	default:
		u.Intrinsics = templates.Text("portable", "dot")
	}
	return u
}
