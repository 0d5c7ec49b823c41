package passes

import "github.com/ort-cl/ort_cl/core/ir"

// shareEqual computes equal values once. Exporters repeat a mask's or a position's arithmetic in every layer.
func shareEqual(outputs []ir.Value) []ir.Value {
	type definition struct {
		op             ir.Primitive
		typeAndShape   string
		operands       [11]ir.Value
		body, epilogue ir.Expr
	}
	first := map[definition]ir.Value{}
	return ir.Rewrite(outputs, func(_, v ir.Value) ir.Value {
		key := definition{op: v.Op, typeAndShape: v.Type.String() + v.Shape.Key() + v.Over.Key(), body: v.Body, epilogue: v.Epilogue}
		if copy(key.operands[:], v.Operands) < len(v.Operands) {
			return v
		}
		if equal, found := first[key]; found { // Never, for a primitive that holds a NaN.
			return equal
		}
		first[key] = v
		return v
	})
}
