package lower

import "github.com/ort-cl/ort_cl/core/ir"

var normOps = operators{
	"SimplifiedLayerNormalization": one(rmsNorm, "axis epsilon stash_type"),

	"com.microsoft.SkipSimplifiedLayerNormalization": many(skipRMSNorm, "epsilon"),
}

// normalised treats the axes from axis on as one row. Statistics are at least float32 whatever stash_type says.
func normalised(x ir.Value, axis int, op ir.NormOp) ir.Value {
	return x.Reshape(x.Shape[:axis], x.Shape[axis:].Count()).Norm(op).Reshape(x.Shape)
}

func rmsNorm(n *Node) ir.Value {
	x := n.Input(0)
	return normalised(x, n.Axis(x.Rank(), -1), ir.NormOp{Epsilon: n.Float("epsilon", 1e-5)}).Mul(n.Input(1))
}

func skipRMSNorm(n *Node) []ir.Value {
	sum := n.Input(0).Add(n.Input(1))
	if n.Has(3) {
		sum = sum.Add(n.Input(3))
	}
	return []ir.Value{0: sum.Norm(ir.NormOp{Epsilon: n.Float("epsilon", 1e-12)}).Mul(n.Input(2)), 3: sum}
}
