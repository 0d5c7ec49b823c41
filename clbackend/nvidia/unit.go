package nvidia

import (
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/matrix"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Two stages of each fit the local memory that the driver admits to. The times are estimates, from the instructions of a step.
var unitTiles = []matrix.Tile{
	{Tile: impl.Tile{M: 128, N: 128, Depth: 32, Alone: 380, Shared: 280, Fixed: 4000}, WavesM: 2, WavesN: 2},
	{Tile: impl.Tile{M: 128, N: 128, Depth: 32, Alone: 370, Shared: 330, Fixed: 4000}, WavesM: 2, WavesN: 4},
	{Tile: impl.Tile{M: 128, N: 64, Depth: 32, Alone: 300, Shared: 190, Fixed: 2400}, WavesM: 2, WavesN: 2},
	{Tile: impl.Tile{M: 256, N: 64, Depth: 32, Alone: 380, Shared: 300, Fixed: 4000}, WavesM: 4, WavesN: 1},
	{Tile: impl.Tile{M: 64, N: 128, Depth: 32, Alone: 320, Shared: 210, Fixed: 2400}, WavesM: 1, WavesN: 4},
	{Tile: impl.Tile{M: 64, N: 64, Depth: 64, Alone: 360, Shared: 260, Fixed: 1800}, WavesM: 2, WavesN: 2},
	{Tile: impl.Tile{M: 32, N: 64, Depth: 64, Alone: 320, Shared: 180, Fixed: 1500}, WavesM: 1, WavesN: 4},
}

// unit is mma.sync, for the shared templates.
func unit(dev impl.Device) matrix.Unit {
	return matrix.Unit{
		Lanes: warpSize, Rows: 16, Adjacent: 2, Intrinsics: templates.Text(intrinsics(dev), "halves", "unit"),
		Takes: []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Int8},
		Tiles: unitTiles, Cores: dev.ComputeUnits, Keys: 64, HeadPart: headPart, HeldQueries: largestHead, Rearranged: rearranged,
	}
}

// rearranged returns a product that reads the matrix-vector kernel's layout of its weights, so that they are stored once.
func rearranged(p impl.MatMul) ir.Value {
	vector, err := vectorLength(p)
	if err != nil {
		return p.Value
	}
	rows, planes := layOut(p, vector)
	if rows == 1 && p.Op.Bits == 0 {
		return p.Value
	}
	return p.With(func(n *ir.Node) {
		for i, plane := range planes {
			n.Operands[ir.MatMulB+i] = plane.inOrder(rows)
		}
	})
}
