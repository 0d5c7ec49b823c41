package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var normOps = operators{
	"BatchNormalization":           many(batchNorm, "epsilon momentum spatial training_mode").takes(5).gives(5),
	"GroupNormalization":           one(groupNorm, "epsilon num_groups stash_type").takes(3),
	"InstanceNormalization":        one(instanceNorm, "epsilon").takes(3),
	"LRN":                          one(localResponseNorm, "alpha beta bias size"),
	"LayerNormalization":           many(layerNorm, "axis epsilon stash_type").takes(3).gives(3),
	"LpNormalization":              one(lpNormalization, "axis p=1|2"),
	"MeanVarianceNormalization":    one(meanVarianceNorm, "axes epsilon"),
	"RMSNormalization":             many(rmsNorm, "axis epsilon stash_type").takes(2),
	"SimplifiedLayerNormalization": many(rmsNorm, "axis epsilon stash_type").takes(2).gives(2),

	"com.microsoft.EmbedLayerNormalization":          many(embedLayerNorm, "epsilon mask_index_type").takes(9).gives(3),
	"com.microsoft.GroupNorm":                        one(contribGroupNorm, "activation=0|1 channels_last epsilon groups").takes(3),
	"com.microsoft.SkipGroupNorm":                    many(skipGroupNorm, "activation=0|1 channels_last=1 epsilon groups").takes(5).gives(2),
	"com.microsoft.SkipLayerNormalization":           many(skipLayerNorm, "epsilon").takes(5).gives(4),
	"com.microsoft.SkipSimplifiedLayerNormalization": many(skipRMSNorm, "epsilon").takes(4).gives(4),
}

// normalised treats the axes from axis on as one row. Statistics are at least float32 whatever stash_type says.
func normalised(x ir.Value, axis int, op ir.NormOp) ir.Value {
	return x.Reshape(x.Shape[:axis], x.Shape[axis:].Count()).Norm(op).Reshape(x.Shape)
}

func (n *Node) centring(epsilon float32) ir.NormOp {
	return ir.NormOp{Epsilon: n.Float("epsilon", epsilon), Center: true}
}

// moments returns the mean and the variance along axes, without rounding them to a narrow type.
func moments(x ir.Value, axes ...int) (mean, variance ir.Value) {
	mean = x.Widen().Mean(axes...)
	deviation := x.Widen().Sub(mean)
	return mean, deviation.Mul(deviation).Mean(axes...)
}

// statistics returns the mean that a norm subtracts, and the factor that it then scales by.
func (n *Node) statistics(x ir.Value, axis int, op ir.NormOp) (mean, factor ir.Value) {
	axes, stash := ir.Range(axis, x.Rank()), n.Type("stash_type", tensor.Float32)
	mean, variance := moments(x, axes...)
	if !op.Center {
		mean, variance = ir.Full(stash, mean.Shape, 0), x.Widen().Mul(x.Widen()).Mean(axes...)
	}
	return mean.Cast(stash), reciprocalRoot(variance.Add(op.Epsilon)).Cast(stash)
}

func reciprocalRoot(x ir.Value) ir.Value { return x.Like(1).Div(x.Apply(ir.Sqrt)) }

func layerNorm(n *Node) []ir.Value {
	x, op := n.Input(0), n.centring(1e-5)
	axis := n.Axis(x.Rank(), -1)
	results := []ir.Value{n.Plus(normalised(x, axis, op).Mul(n.Input(1)), 2), {}, {}}
	if n.Wants(1) || n.Wants(2) {
		results[1], results[2] = n.statistics(x, axis, op)
	}
	return results
}

func rmsNorm(n *Node) []ir.Value {
	x, scale, op := n.Input(0), n.Input(1), ir.NormOp{Epsilon: n.Float("epsilon", 1e-5)}
	axis := n.Axis(x.Rank(), -1)
	results := []ir.Value{normalised(x, axis, op).Cast(scale.Type).Mul(scale), {}}
	if n.Wants(1) {
		_, results[1] = n.statistics(x, axis, op)
	}
	return results
}

// skipNorm normalises the sum of inputs 0 and 1 and an optional bias, and returns that sum as well.
func (n *Node) skipNorm(op ir.NormOp, bias int) []ir.Value {
	sum := n.Plus(n.Input(0).Add(n.Input(1)), bias)
	results := []ir.Value{0: sum.Norm(op).Mul(n.Input(2)), 3: sum}
	if n.Wants(1) || n.Wants(2) {
		results[1], results[2] = n.statistics(sum, sum.Rank()-1, op)
	}
	return results
}

func skipRMSNorm(n *Node) []ir.Value {
	return n.skipNorm(ir.NormOp{Epsilon: n.Float("epsilon", 1e-12)}, 3)
}

func skipLayerNorm(n *Node) []ir.Value {
	results := n.skipNorm(n.centring(1e-12), 4)
	results[0] = n.Plus(results[0], 3)
	return results
}

func embedLayerNorm(n *Node) []ir.Value {
	ids := n.Ranked(0, 2)
	positions := ir.Iota(ids.Shape, 1)
	if n.Has(8) {
		positions = n.Input(8).Expand(ids.Shape)
	}
	embedded := n.gather(n.Ranked(2, 2), 0, ids).Add(n.gather(n.Ranked(3, 2), 0, positions))
	if n.Has(1) {
		embedded = embedded.Add(n.gather(n.Ranked(4, 2), 0, n.Shaped(1, ids.Shape)))
	}
	lengths := ir.Full(tensor.Int32, ids.Shape[:1], 0)
	if n.Has(7) {
		lengths = sum(n.Shaped(7, ids.Shape).Apply(ir.Equal, 1).Cast(tensor.Int32), 1).Flat()
	}
	return []ir.Value{embedded.Norm(n.centring(1e-12)).Mul(n.Input(5)).Add(n.Input(6)), lengths, embedded}
}

func batchNorm(n *Node) []ir.Value {
	x := n.RankedFrom(0, 1)
	if x.Rank() == 1 {
		x = x.Unsqueeze(1)
	}
	parameter := func(i int) ir.Value {
		if !n.Flag("spatial", true) {
			return n.Shaped(i, x.Shape[1:]).Cast(x.Type.Compute())
		}
		return along(n.Shaped(i, x.Dim(1)), 1, x.Rank()).Cast(x.Type.Compute())
	}
	results, mean, variance := make([]ir.Value, 5), parameter(3), parameter(4)
	epsilon := n.Float("epsilon", 1e-5)
	// Before opset 14, naming the other outputs is what asks for training.
	if n.Flag("training_mode", false) || n.Opset < 14 && len(n.source.Outputs) > 1 && n.source.Outputs[1] != "" {
		running := func(i int, current ir.Value) ir.Value {
			momentum := n.Float("momentum", 0.9)
			return parameter(i).Mul(momentum).Add(current.Mul(1 - momentum)).Flat().Cast(n.Input(i).Type)
		}
		mean, variance = moments(x, slices.Delete(ir.Range(0, x.Rank()), 1, 2)...)
		results[1], results[2] = running(3, mean), running(4, variance)
		results[3], results[4] = mean.Flat().Cast(x.Type), reciprocalRoot(variance.Add(epsilon)).Flat().Cast(x.Type)
	}
	// Subtracting the mean first avoids cancelling two large products.
	gain := parameter(1).Div(variance.Add(epsilon).Apply(ir.Sqrt))
	results[0] = x.Sub(mean).Mul(gain).Add(parameter(2)).Reshape(n.Input(0).Shape)
	return results
}

// normaliseGroups normalises runs of channels, and applies inputs 1 and 2 by channel or, in opset 18, by group.
func (n *Node) normaliseGroups(x ir.Value, groups sym.Dim) ir.Value {
	rows := x.Reshape(x.Dim(0), groups, x.Dim(1).Div(groups).Mul(x.Shape[2:].Count()))
	y := rows.Norm(n.centring(1e-5))
	if n.isFilled(1, groups, 1) && n.isFilled(2, groups, 0) {
		return y.Reshape(x.Shape) // PyTorch exports a group norm so, and scales its channels afterwards.
	}
	if !n.Ranked(1, 1).Dim(0).Equal(groups) {
		y = y.Reshape(x.Shape)
	}
	return n.plusChannels(y.Mul(along(n.Shaped(1, y.Dim(1)), 1, y.Rank())), 2).Reshape(x.Shape)
}

// isFilled reports whether input i is a constant vector of that length, whose elements are all x.
func (n *Node) isFilled(i int, length sym.Dim, x float64) bool {
	if !n.Has(i) || !n.Input(i).IsFixed() || !slices.Equal(n.Input(i).Shape, sym.Shape{length}) {
		return false
	}
	vector := interp.Fold(n.Input(i))
	return vector != nil && !slices.ContainsFunc(ir.Range(0, vector.Len()), func(i int) bool { return vector.Float(i) != x })
}

func instanceNorm(n *Node) ir.Value { return n.normaliseGroups(n.RankedFrom(0, 2), n.Input(0).Dim(1)) }

func groupNorm(n *Node) ir.Value {
	return n.normaliseGroups(n.RankedFrom(0, 2), sym.Const(n.Positive("num_groups")))
}

func contribGroupNorm(n *Node) ir.Value {
	channels := 1
	if n.Flag("channels_last", true) {
		channels = 3
	}
	y := n.normaliseGroups(n.Ranked(0, 4).Move(channels, 1), sym.Const(n.Positive("groups"))).Move(1, channels)
	if n.Flag("activation", false) {
		return y.Each(activations["Swish"].with())
	}
	return y
}

func skipGroupNorm(n *Node) []ir.Value {
	skip := n.Input(3)
	if skip.Rank() == 2 {
		skip = skip.Unsqueeze(1).Unsqueeze(1)
	}
	sum := n.Plus(n.Input(0).Add(skip), 4)
	return []ir.Value{contribGroupNorm(n.With(sum, n.Input(1), n.Input(2))), sum}
}

func localResponseNorm(n *Node) ir.Value {
	x, size := n.RankedFrom(0, 2), n.Positive("size")
	squares := ir.Reduce(summing, x.Type, x.Shape, sym.ShapeOf(size), func(at, tap []ir.Expr) ir.Expr {
		channel := at[1].Add(tap[0]).Sub((size - 1) / 2)
		neighbour := ir.Select(channel.Within(x.Dim(1)), x.At(ir.With(at, 1, channel)...), 0)
		return neighbour.Mul(neighbour)
	})
	return x.Div(squares.Mul(n.Float("alpha", 1e-4)/float32(size)).Add(n.Float("bias", 1)).Apply(ir.Pow, n.Float("beta", 0.75)))
}

func lpNormalization(n *Node) ir.Value {
	x := n.Input(0)
	norm := lpNorm(x, n.Int("p", 2), func(powers ir.Value) ir.Value { return sum(powers, n.Axis(x.Rank(), -1)) })
	return norm.Apply(ir.Equal, 0).Where(0, x.Div(norm))
}

func meanVarianceNorm(n *Node) ir.Value {
	x := n.Input(0)
	mean, variance := moments(x, checkDistinct(orAll(checkAxes(n.Ints("axes", 0, 2, 3), x.Rank()), x.Rank()))...)
	return x.Sub(mean).Div(variance.Apply(ir.Sqrt).Add(n.Float("epsilon", 1e-9)))
}
