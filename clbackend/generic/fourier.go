package generic

import (
	"fmt"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

// usualRadix is the longest butterfly that is written out, and so how many samples keep a work-item busy.
const usualRadix = 8

func planFourier(p impl.Problem[ir.FourierOp], dev impl.Device) (impl.Plan, error) {
	x := p.Operands[0]
	period, static := x.Dim(1).Static()
	if x.Type.Compute() != impl.Float || !static {
		return impl.Decline("it takes a fixed number of float32 samples, not %v %v", x.Type, x.Shape)
	}
	local, rows, paired := 1, 1, x.Dim(2).Is(1) && period%2 == 0
	if paired {
		period /= 2
	}
	if !dev.CPU {
		local = dev.WorkGroup(min(max(period/usualRadix, groupSize/2), groupSize))
		rows = max(local*usualRadix/period, 1)
	}
	samples := rows * period
	shared := emit.Shared(emit.Floats(2).Field("samples", samples+samples/16+samples/256))
	if err := dev.Holds(shared); err != nil {
		return nil, err
	}
	// Each pass leaves a digit of the bins' numbers in the place of a higher one.
	passes, span, largest, bin, place := "", period, usualRadix, ir.Axis(0), ir.Coord(0)
	for _, radix := range radicesOf(period) {
		passes += fmt.Sprintf("PASS(%d, %d) ", radix, span)
		span, largest = span/radix, max(largest, radix)
		place, bin = place.Add(bin.Rem(radix).Mul(span)), bin.Div(radix)
	}
	k := templates.Kernel(local, p.Dim(0).CeilDiv(rows), "share", "fourier")
	k.Shared = shared
	k.Define(emit.Macros{
		"COUNT": p.Dim(0), "PERIOD": period, "BINS": p.Dim(1), "ROWS": rows, "PASSES": passes, "LARGEST_RADIX": largest,
		"COMPLEX": !x.Dim(2).Is(1), "PAIRED": paired, "INVERSE": p.Op.Inverse,
	})
	turns := ir.FourierOp{}.Turns(impl.Float, x.Dim(1))
	k.Load("load_turn", ir.New(ir.Node{Type: turns.Type, Shape: turns.Shape, Op: ir.WeightOp{Recipe: turns}}), 2)
	k.Load("load", x, x.Dim(2).Fix())
	k.Function("place_of", 1, 1, place)
	k.Store("store", p.Value, p.Shape, 2)
	return impl.Plan{k}, nil
}

// radicesOf returns a period's odd primes and then its powers of two.
func radicesOf(period int) (radices []int) {
	even := period & -period
	for prime, odd := 3, period/even; odd > 1; prime += 2 {
		for ; odd%prime == 0; odd /= prime {
			radices = append(radices, prime)
		}
	}
	for ; even > 1; even /= min(even, usualRadix) {
		radices = append(radices, min(even, usualRadix))
	}
	return radices
}
