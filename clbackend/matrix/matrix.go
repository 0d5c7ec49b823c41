// Package matrix has the tiled product and attention that every matrix unit shares, and the units of Intel and AMD.
// A unit is a few intrinsics, which tile.cl describes, and a table of tile sizes.
package matrix

import (
	"embed"
	"errors"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A Unit is an instruction with which a wave of Lanes work-items multiplies Rows rows by 16 columns.
type Unit struct {
	Lanes, Rows int
	// Adjacent is how many neighbouring columns of a result a lane stores at once.
	Adjacent int
	// Intrinsics is their source. Blocked says that they read tiles in blocks of 16 terms.
	Intrinsics string
	Blocked    bool
	// Takes lists the types of operand: float16, bfloat16 and int8.
	Takes []tensor.DType
	// Tiles are the product's, and Cores is how many work-groups the device runs without sharing anything.
	Tiles []Tile
	Cores int
	// Attention takes this many Keys at once, and keeps queries in registers if their heads are at most HeldQueries.
	// A wave keeps the sums of a HeadPart. The rest of a head go to other work-groups, which repeat its scores.
	Keys, HeldQueries, HeadPart int
	// Rearranged, if set, returns a product with its weights read from where the device's other kernels keep them.
	Rearranged func(impl.MatMul) ir.Value
}

// Implementations returns those that a unit gives. Single tokens go to the first of forTokens that accepts them.
func Implementations(unit func(impl.Device) Unit, forTokens ...impl.AttentionPlanner) []impl.Implementation {
	attention := func(p impl.Attention, dev impl.Device) (impl.Plan, error) { return unit(dev).planAttention(p, dev) }
	return append(products("matrix", unit), impl.ForAttention("matrix/attention", attention, forTokens...))
}

func products(overlay string, unit func(impl.Device) Unit) []impl.Implementation {
	return []impl.Implementation{
		impl.ForAnyMatMul(overlay+"/gemm", func(p impl.MatMul, dev impl.Device) (impl.Plan, error) { return unit(dev).planHalves(p, dev) }),
		ForIntegers(overlay+"/int8", func(p impl.MatMul, dev impl.Device) (impl.Plan, error) { return unit(dev).planBytes(p, dev) }),
	}
}

// ForIntegers is impl.ForAnyMatMul for a kernel that takes integers too.
func ForIntegers(name string, plan func(impl.MatMul, impl.Device) (impl.Plan, error)) impl.Implementation {
	return impl.For(name, func(p impl.Problem[ir.MatMulOp], dev impl.Device) (impl.Plan, error) {
		product, err := impl.OfAnyType(p)
		if err != nil {
			return nil, err
		}
		return plan(product, dev)
	})
}

//go:embed *.cl
var files embed.FS

var templates = impl.Templates{Files: files}

var errRounds = errors.New("the matrix unit would round the operands to 16 bits")

// newKernel starts a kernel from templates, in which the unit takes operands of a type.
func (u Unit) newKernel(operand tensor.DType, waves int, groups any, template ...string) *emit.Kernel {
	k := emit.New(waves*u.Lanes, groups, append([]string{templates.Text("tile"), u.Intrinsics}, template...)...)
	k.Define(emit.Macros{
		"LANES": u.Lanes, "ROWS": u.Rows, "BLOCKED": u.Blocked, "BFLOAT": operand == tensor.BFloat16, "BYTES": operand == tensor.Int8,
	})
	return k
}

// tile returns the local memory of an operand's rows, each of so many vectors of 16 bytes, with tile.cl's padding.
func (u Unit) tile(name string, rows, vectors int) emit.Field {
	if !u.Blocked && vectors != 4 {
		vectors++
	}
	return emit.Uint4.Field(name, rows*vectors)
}
