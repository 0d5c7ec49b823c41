package matrix

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	// Activations get a scale for each block of this many, which is one instruction's terms.
	scaledBlock = 32
	// A longer sum of products of differences of bytes could overflow 32 bits.
	mostIntegerTerms = 1 << 15
)

func (u Unit) planBytes(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	if p.Op.AllowInt8 {
		return u.planScaled(p, dev)
	}
	x, w, err := Differences(p)
	if err != nil {
		return nil, err
	}
	k, err := u.newProduct(p, dev, tensor.Int8, integers)
	if err != nil {
		return nil, err
	}
	k.Define(emit.Macros{"SCALED": false, "X_UNSIGNED": x.Bytes.Type() == tensor.Uint8, "W_UNSIGNED": w.Bytes.Type() == tensor.Uint8})
	k.Function("load_x", 3, 4, x.Bytes)
	k.Function("load_w", 3, 4, w.Bytes)
	k.Function("load_x_zero", 2, 1, x.Zero.Cast(tensor.Int32))
	k.Function("load_w_zero", 2, 1, w.Zero.Cast(tensor.Int32))
	return k.plan(), nil
}

// Differences returns a product's activations and weights as bytes less a zero point for each row, or why they aren't.
func Differences(p impl.MatMul) (x, w Difference, err error) {
	x, isX := centredBytes(p.A)
	w, isW := centredBytes(p.B)
	if q := p.Quantised(); p.Op.Whole && q.Bits == 8 && q.Scales.Dim(1).Is(1) { // The scales of whole numbers are 1.
		w, isW = Difference{q.Codes.Load(ir.Axis(1), ir.Axis(2)), q.Zero(tensor.Uint8, ir.Axis(1), ir.Coord(0))}, true
	}
	switch {
	case !isX || !isW || p.A.Type != tensor.Float32 && p.A.Type != tensor.Int32 && !p.Op.Whole:
		err = errors.New("the operands aren't bytes less a zero point")
	case !p.K.MultipleOf(4) || !p.K.AtMost(mostIntegerTerms):
		err = fmt.Errorf("the rows' length must be a multiple of 4, up to %d", mostIntegerTerms)
	}
	return x, w, err
}

// A Difference is two expressions of one type of byte.
type Difference struct{ Bytes, Zero ir.Expr }

// centredBytes reports whether a batch of matrices is bytes less a zero point that is the same along each row.
func centredBytes(v ir.Value) (Difference, bool) {
	d, ok := asDifference(elementOf(v))
	return d, ok && !slices.Contains(d.Zero.Find(ir.KindAxis), ir.Axis(2))
}

// asDifference looks through the Maps that widen, move and pad an operand, so that the product reads the bytes themselves.
func asDifference(e ir.Expr) (d Difference, ok bool) {
	exact := func(t tensor.DType) bool {
		return t == tensor.Float32 || t == tensor.Int32 || t == tensor.Float16 || t == tensor.Int16
	}
	switch args := e.Args(); {
	case e.Type() == tensor.Int8 || e.Type() == tensor.Uint8:
		return Difference{e, e.Like(0)}, true
	case e.Kind() == ir.KindCast && exact(e.Target()):
		return asDifference(args[0])
	case e.Kind() == ir.KindLoad && e.Source().Base().IsMap() && exact(e.Source().Type):
		return asDifference(e.Source().Compute(args...))
	case e.Kind() == ir.KindLoad && recipeOf(e.Source()).Exists() && exact(e.Source().Type):
		return asDifference(recipeOf(e.Source()).At(args...))
	case e.Kind() == ir.KindSelect && args[2].Is(0):
		if d, ok = asDifference(args[1]); ok {
			d.Bytes = ir.Select(args[0], d.Bytes, d.Zero)
		}
		return d, ok
	case e.Kind() == ir.KindApply && e.Func() == ir.Sub:
		if d, ok = asDifference(args[0]); !ok || !d.Zero.Is(0) {
			return d, false
		}
		if _, constant := args[1].Constant(); constant {
			d.Zero = args[1].Cast(d.Bytes.Type())
			return d, d.Zero.Cast(e.Type()) == args[1]
		}
		zero, ok := asDifference(args[1])
		return Difference{d.Bytes, zero.Bytes}, ok && zero.Zero.Is(0) && zero.Bytes.Type() == d.Bytes.Type()
	}
	return d, false
}

func recipeOf(v ir.Value) ir.Value {
	if weight, ok := v.Base().Op.(ir.WeightOp); ok {
		return weight.Recipe.Reshape(v.Shape)
	}
	return ir.Value{}
}

// planScaled quantises the activations first, where the model allows that.
func (u Unit) planScaled(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	q := p.Quantised()
	fitsByte := q.Bits == 4 && (!q.Zeros.Exists() || q.Zeros.Type == tensor.Uint8) || q.Bits == 8 && !q.Zeros.Exists()
	if !fitsByte || !q.IsAffine() || decodable(q, p.K, scaledBlock) != scaledBlock {
		return impl.Decline("it needs blocks of %d weights that are each a signed byte times a scale", scaledBlock)
	}
	k, err := u.newProduct(p, dev, tensor.Int8, scaled)
	if err != nil {
		return nil, err
	}
	rows, blocks := p.Batch.Mul(p.M), p.K.Div(scaledBlock)
	codes, scales := ir.Scratch(tensor.Int8, rows, p.K), ir.Scratch(impl.Float, rows, blocks)
	quantise := forEach(rows.Mul(blocks), dev, "quantise")
	quantise.Define(emit.Macros{"BLOCKS": rows.Mul(blocks), "ROW_BLOCKS": blocks, "BITS": q.Bits})
	quantise.Load("load", p.A.Reshape(rows, p.K), 8)
	quantise.RawOutput("CODES", "uint2", codes)
	quantise.RawOutput("SCALES", "float", scales)

	k.Define(emit.Macros{"SCALED": true})
	k.Raw("X", "uint4", codes)
	k.Raw("X_SCALES", "float", scales)
	definePlanes(k.Kernel, u.weightsOf(p))
	return append(impl.Plan{quantise}, k.plan()...), nil
}
