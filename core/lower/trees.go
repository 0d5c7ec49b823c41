package lower

import (
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The values of nodes_modes.
const (
	branchAtMost = iota
	branchLess
	branchAtLeast
	branchGreater
	branchEqual
	branchUnequal
	branchMember
)

// treeEnsemble moves a cursor for each row and tree down one level at a time. Leaf i is the cursor -1-i.
func treeEnsemble(n *Node) ir.Value {
	x, roots, targets := n.Ranked(0, 2), n.Ints("tree_roots"), n.Positive("n_targets")
	weights := ir.Constant(n.Tensor("leaf_weights")).Flat().Cast(x.Type)
	leafTargets := vectorOf(checkLength("leaf_targetids", n.Ints("leaf_targetids"), weights.Dim(0).Fix()))
	yes, no := n.children("true", weights.Dim(0).Fix()), n.children("false", weights.Dim(0).Fix())
	cursors := vectorOf(roots).Expand(sym.ShapeOf(x.Dim(0), len(roots)))
	final, _ := n.recur(sym.Const(treeDepth(roots, yes, no)), []ir.Value{cursors}, []ir.Value{x},
		func(n *Node, _ sym.Dim, state, given []ir.Value) (next, _ []ir.Value) {
			return []ir.Value{n.descend(given[0], state[0], vectorOf(yes), vectorOf(no))}, nil
		})

	const average = 0
	aggregate := n.Int("aggregate_function", 1)
	combined := func(op ir.ReduceOp, weight func(leaf ir.Expr) ir.Expr) ir.Value {
		return ir.Reduce(op, x.Type, sym.ShapeOf(x.Dim(0), targets), cursors.Shape[1:], func(at, tree []ir.Expr) ir.Expr {
			leaf := ir.Coord(-1).Sub(final[0].At(at[0], tree[0]))
			return ir.Select(leafTargets.At(leaf).Equal(at[1]), weight(leaf), op.Identity(x.Type))
		})
	}
	reached := combined(summing, func(ir.Expr) ir.Expr { return ir.Literal(x.Type, 1) })
	op := []ir.ReduceOp{summing, summing, {Combine: ir.Min}, maximising}[aggregate]
	y := reached.Apply(ir.Equal, 0).Where(0, combined(op, func(leaf ir.Expr) ir.Expr { return weights.At(leaf) }))
	if aggregate == average {
		y = y.Div(len(roots))
	}
	return []ir.Value{y, y.Softmax(), y.Each(sigmoid)}[n.Int("post_transform", 0)]
}

// children returns the cursor that each node's true or false side leads to.
func (n *Node) children(side string, leaves int) []int {
	ids := checkLength("nodes_"+side+"nodeids", n.Ints("nodes_"+side+"nodeids"), len(n.Ints("nodes_featureids")))
	for i, isLeaf := range checkLength("nodes_"+side+"leafs", n.Ints("nodes_"+side+"leafs"), len(ids)) {
		if ids[i] < 0 || isLeaf != 0 && ids[i] >= leaves {
			invalid("node %d leads to %d, which is out of range", i, ids[i])
		}
		if isLeaf != 0 {
			ids[i] = -1 - ids[i]
		}
	}
	return ids
}

func treeDepth(roots, yes, no []int) int {
	depth := 0
	for level := roots; len(level) > 0; depth++ {
		if slices.Min(level) < 0 || slices.Max(level) >= len(yes) || depth > len(yes) {
			invalid("the trees have a cycle, or lead to a node that doesn't exist")
		}
		var next []int
		for _, node := range level {
			next = append(next, yes[node], no[node])
		}
		slices.Sort(next)
		level = slices.DeleteFunc(slices.Compact(next), func(cursor int) bool { return cursor < 0 })
	}
	return depth
}

func (n *Node) descend(x, cursors, yes, no ir.Value) ir.Value {
	perNode := func(t *tensor.Tensor) ir.Value { return ir.Constant(t).Reshape(yes.Shape) }
	features, modes, splits := perNode(n.Tensor("nodes_featureids")), perNode(n.Tensor("nodes_modes")), perNode(n.Tensor("nodes_splits"))
	missingIsTrue := vectorOf(n.perAxis("nodes_missing_value_tracks_true", yes.Dim(0).Fix(), 0, 0))
	members, owners := n.memberships()
	node := func(at []ir.Expr) ir.Expr { return cursors.At(at...).Max(0) }
	feature := func(at []ir.Expr) ir.Expr {
		return n.bounded(features.At(node(at)), x.Dim(1), func(i ir.Expr) ir.Expr { return x.At(at[0], i) })
	}
	isMember := ir.Reduce(maximising, ir.Truth, cursors.Shape, members.Shape, func(at, i []ir.Expr) ir.Expr {
		return owners.At(i...).Equal(node(at)).And(feature(at).Equal(feature(at).Like(members.At(i...))))
	})
	return ir.Map(ir.Coordinate, cursors.Shape, func(at []ir.Expr) ir.Expr {
		value := feature(at)
		split := value.Like(splits.At(node(at)))
		holds := choose(ir.Truth, modes.At(node(at)), []ir.Expr{
			branchAtMost: value.AtMost(split), branchLess: value.Less(split), branchAtLeast: value.AtLeast(split),
			branchGreater: value.Greater(split), branchEqual: value.Equal(split), branchUnequal: value.Equal(split).Not(),
			branchMember: isMember.At(at...),
		}).Or(value.IsNaN().And(missingIsTrue.At(node(at)).Greater(0)))
		return ir.Select(cursors.At(at...).Less(0), cursors.At(at...), ir.Select(holds, yes.At(node(at)), no.At(node(at))))
	})
}

// memberships returns the values that nodes test for, and the node of each. NaN ends one node's set.
func (n *Node) memberships() (members, owners ir.Value) {
	values, modes := tensor.New(tensor.Float32, 0), n.Tensor("nodes_modes")
	if n.HasAttribute("membership_values") {
		values = n.Tensor("membership_values")
	}
	nodes, next := slices.Repeat([]int{-1}, values.Len()), 0
	for node := range modes.Len() {
		if modes.Int(node) != branchMember {
			continue
		}
		for ; next < len(nodes) && !math.IsNaN(values.Float(next)); next++ {
			nodes[next] = node
		}
		next++
	}
	return ir.Constant(values).Flat(), vectorOf(nodes)
}
