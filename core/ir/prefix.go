package ir

import (
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
)

// A prefix is a logarithmic number of Maps, in which each element gathers what it needs. So it needs no kernel, local
// memory or atomics, and gives the same bits on every run.

// Reach returns a constant that is at least n. For a symbolic n it is a coarse class, so that few sizes compile again.
func Reach(n sym.Dim) int {
	const smallest, growth, largest = 1 << 12, 1 << 6, 1 << 30
	if !n.AtMost(largest) {
		status.Throw(status.NotImplemented, "sorting or accumulating %d elements is not supported", n.Example())
	}
	size, static := n.Static()
	if !static {
		for size = smallest; !n.AtMost(size); size *= growth {
		}
	}
	return size
}

// prefixRadix is how many partial results a pass joins. Their loads are cheaper than the launches that they save.
const prefixRadix = 8

// Accumulator is an associative operation, and the element that it ignores.
type Accumulator struct {
	Combine  func(earlier, later Expr) Expr
	Identity Expr
}

// Accumulator returns the accumulator of a function that a Reduce can combine v's elements with.
func (v Value) Accumulator(f *Func) Accumulator {
	return Accumulator{func(a, b Expr) Expr { return a.Apply(f, b) }, ReduceOp{Combine: f}.Identity(v.Type)}
}

// Prefix combines each element with those before it along an axis.
func (v Value) Prefix(axis int, with Accumulator) Value { return v.prefixInRuns(axis, with, Value{}) }

// prefixInRuns starts afresh wherever the sorted vector keys, if given, changes.
func (v Value) prefixInRuns(axis int, with Accumulator, keys Value) Value {
	length := Reach(v.Shape[axis])
	for stride := 1; stride < length; stride *= prefixRadix {
		partial := v
		v = Map(v.Type, v.Shape, func(at []Expr) Expr {
			total := partial.At(at...)
			for back := stride; back < min(length, stride*prefixRadix); back += stride {
				from := at[axis].Sub(back)
				earlier := partial.At(With(at, axis, from)...)
				if keys.Exists() {
					earlier = Select(keys.At(from).Equal(keys.At(at[axis])), earlier, with.Identity)
				}
				total = with.Combine(Select(from.AtLeast(0), earlier, with.Identity), total)
			}
			return total
		})
	}
	return v
}
