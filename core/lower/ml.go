package lower

import (
	"math"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var mlOps = operators{
	"TfIdfVectorizer": many(tfIdfVectorizer, "max_gram_length max_skip_count min_gram_length mode=TF|IDF|TFIDF",
		"ngram_counts ngram_indexes pool_int64s pool_strings weights").onAnyValue(),

	"ai.onnx.ml.ArrayFeatureExtractor": one(arrayFeatureExtractor).takes(2),
	"ai.onnx.ml.Binarizer":             pointwise(binarize, "threshold"),
	"ai.onnx.ml.LabelEncoder":          many(labelEncoder, slices.Concat(keyForms, valueForms, defaultForms)...).onAnyValue(),
	"ai.onnx.ml.TreeEnsemble": one(treeEnsemble, "aggregate_function=0|1|2|3 leaf_targetids leaf_weights membership_values",
		"n_targets nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true",
		"nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids post_transform=0|1|2 tree_roots"),
}

var (
	keyForms     = strings.Fields("keys_floats keys_int64s keys_strings keys_tensor")
	valueForms   = strings.Fields("values_floats values_int64s values_strings values_tensor")
	defaultForms = strings.Fields("default_float default_int64 default_string default_tensor")
)

func binarize(n *Node, x ir.Expr) ir.Expr { return asFloat(x).Greater(n.Float("threshold", 0)) }

func arrayFeatureExtractor(n *Node) ir.Value {
	x := n.RankedFrom(0, 1)
	if x.Rank() == 1 {
		x = x.Unsqueeze(0)
	}
	return n.gather(x, x.Rank()-1, n.Input(1).Flat())
}

func labelEncoder(n *Node) []ir.Value {
	values := n.Tensor(valueForms...)
	var otherwise *tensor.Tensor
	switch {
	case n.HasAttribute("default_tensor"):
		otherwise = n.Tensor("default_tensor")
	case values.Type == tensor.String:
		otherwise = textTensor(nil, n.Text("default_string", "_Unused"))
	case values.Type.IsFloat():
		otherwise = tensor.Of(values.Type, nil, n.Float("default_float", float32(math.Copysign(0, -1))))
	default:
		otherwise = tensor.Of(values.Type, nil, n.Int("default_int64", -1))
	}
	return n.With(n.Input(0), ir.Constant(n.Tensor(keyForms...)), ir.Constant(values), ir.Constant(otherwise)).apply(one(lookUpLabels))
}

// lookUpLabels takes the input, the keys, the values and the default. Of equal keys the last wins, and NaN is a key.
func lookUpLabels(n *Node) ir.Value {
	x, keys := n.Input(0), n.Ranked(1, 1)
	found := ir.Reduce(maximising, ir.Coordinate, x.Shape, keys.Shape, func(at, k []ir.Expr) ir.Expr {
		label, key := x.At(at...), keys.At(k...)
		return ir.Select(label.Equal(key).Or(label.IsNaN().And(key.IsNaN())), k[0].Add(1), 0)
	})
	return n.gather(ir.Concat(0, n.Scalar(3).Flat(), n.Shaped(2, keys.Shape)), 0, found.Apply(ir.Max, 0))
}

func tfIdfVectorizer(n *Node) []ir.Value {
	return n.With(n.Input(0), ir.Constant(n.Tensor("pool_int64s", "pool_strings"))).apply(one(countNGrams))
}

// countNGrams takes the input and the pool.
func countNGrams(n *Node) ir.Value {
	pool, indexes := n.Ranked(1, 1), n.Ints("ngram_indexes")
	rows := asMatrix(n.RankedFrom(0, 1).Cast(pool.Type), n.Input(0).Rank()-1)
	starts := append(n.Ints("ngram_counts"), pool.Dim(0).Fix())
	if len(indexes) == 0 || slices.Min(indexes) < 0 || starts[0] < 0 || !slices.IsSorted(starts) {
		invalid("ngram_counts and ngram_indexes don't describe the pool")
	}
	counts := []ir.Value{ir.Full(tensor.Float32, sym.ShapeOf(0, rows.Dim(0)), 0)}
	for length := 1; length < len(starts); length++ {
		grams := pool.Slice(0, starts[length-1], starts[length]-starts[length-1])
		counts = append(counts, n.occurrences(rows, grams.Reshape(grams.Dim(0).Div(length), length)))
	}
	all, mode := ir.Concat(0, counts...), n.Text("mode")
	if mode == "IDF" {
		all = all.Apply(ir.Min, 1)
	}
	shape := checkShape(sym.ShapeOf(slices.Max(indexes)+1, rows.Dim(0)))
	places := vectorOf(checkLength("ngram_indexes", indexes, all.Dim(0).Fix()))
	y := ir.Full(tensor.Float32, shape, 0).Scatter(places, all, ir.Add).Swap(0, 1)
	if mode != "TF" && len(n.Floats("weights")) > 0 {
		y = y.Mul(ir.Constant(n.Tensor("weights")))
	}
	return y.Reshape(n.Input(0).Shape[:n.Input(0).Rank()-1], shape[0])
}

// occurrences counts each of some n-grams [count, length] in each row, at every allowed spacing.
func (n *Node) occurrences(rows, grams ir.Value) ir.Value {
	length, spacings := grams.Dim(1).Fix(), n.Int("max_skip_count")+1
	switch {
	case length < n.Int("min_gram_length") || length > n.Int("max_gram_length"):
		spacings = 0
	case length == 1:
		spacings = 1
	}
	over := checkShape(sym.Shape{rows.Dim(1).Min(spacings), rows.Dim(1)})
	return ir.Reduce(summing, tensor.Float32, sym.Shape{grams.Dim(0), rows.Dim(0)}, over, func(at, r []ir.Expr) ir.Expr {
		matches := ir.Literal(ir.Truth, true)
		for i := range length {
			place := r[0].Add(1).Mul(i).Add(r[1])
			matches = matches.And(ir.Select(place.Less(rows.Dim(1)), rows.At(at[1], place).Equal(grams.At(at[0], ir.Coord(i))), false))
		}
		return matches.Cast(tensor.Float32)
	})
}

// vectorOf returns constant coordinates.
func vectorOf(values []int) ir.Value {
	return ir.Constant(tensor.Of(ir.Coordinate, []int{len(values)}, values...))
}
