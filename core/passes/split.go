package passes

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	// One kernel reads at most this many parts, which leaves room for kernelInputs in 1024 bytes of arguments.
	mostParts = 48
	// A part has at least fewestRows, which make whole bytes, and where it can, a multiple of wholeTiles.
	fewestRows, wholeTiles = 8, 128
)

// Split divides the constants that take more than limit bytes into parts that don't. It runs after every other pass.
// A product is computed part by part, and any other reader chooses a part for each element.
func Split(outputs []ir.Value, limit int) []ir.Value {
	s := splitter{limit, map[string]ir.Value{}}
	if !slices.ContainsFunc(ir.Sorted(outputs...), s.tooLarge) {
		return outputs
	}
	return ir.Rewrite(outputs, func(_, v ir.Value) ir.Value {
		if v.IsConstant() {
			return v
		}
		if op, ok := v.Op.(ir.MatMulOp); ok && v.Operands[ir.MatMulB].Rank() == 2 {
			weights := slices.DeleteFunc(slices.Clone(v.Operands[ir.MatMulB:]), func(w ir.Value) bool { return !s.tooLarge(w) })
			switch each := v.Operands[ir.MatMulB].Dim(0).Div(max(op.Slices, 1)); {
			case len(weights) == 0:
			case op.Slices == 0 && s.rowsThatFit(weights...) > 0:
				return s.product(v, op, s.rowsThatFit(weights...))
			case op.Slices > 0 && each.AtMost(s.rowsThatFit(weights...)):
				return s.indexedProduct(v, op, s.rowsThatFit(weights...)/each.Fix())
			}
		}
		return s.reader(v)
	})
}

type splitter struct {
	limit int
	// made holds parts by key, so that a kernel is given each once.
	made map[string]ir.Value
}

func (s splitter) tooLarge(v ir.Value) bool {
	return v.Exists() && v.IsConstant() && v.Type.IsNumeric() && v.Type.Bytes(v.Shape.Count().Example()) > s.limit
}

// rowsThatFit returns the number of rows in a part of some matrices, or 0 if that would be too few.
func (s splitter) rowsThatFit(matrices ...ir.Value) int {
	rows := s.limit * 8
	for _, m := range matrices {
		rows = min(rows, s.limit*8/(m.Type.Bits()*m.Dim(1).Fix()))
	}
	if rows < fewestRows {
		return 0
	}
	return rows - rows%min(1<<(bits.Len(uint(rows))-1), wholeTiles)
}

// rows returns up to count rows of a matrix. Those of a constant are a Weight.
func (s splitter) rows(matrix ir.Value, first, count int) ir.Value {
	count = min(count, matrix.Dim(0).Fix()-first)
	if !matrix.IsConstant() {
		return s.reader(matrix.Slice(0, first, count))
	}
	t, width := matrix.Type, matrix.Dim(1).Fix()
	var part ir.WeightOp
	switch op := matrix.Base().Op.(type) {
	case ir.ConstantOp:
		data := op.Tensor.Data[t.Bytes(first*width):t.Bytes((first+count)*width)]
		part.Key, part.Recipe = fmt.Sprintf("%p+%d", data, len(data)), ir.Constant(&tensor.Tensor{Type: t, Shape: []int{count * width}, Data: data})
	case ir.WeightOp:
		part.Key = fmt.Sprintf("%s[%d+%d]", op.Key, first*width, count*width)
		part.Recipe = op.Recipe.Reshape(matrix.Shape).Slice(0, first, count).WithLoads(func(whole ir.Value, at []ir.Expr) ir.Expr {
			if whole.Base().IsMap() {
				return whole.Compute(at...)
			}
			return ir.Expr{}
		})
	}
	part.Key += t.String()
	if !s.made[part.Key].Exists() {
		s.made[part.Key] = ir.New(ir.Node{Type: t, Shape: part.Recipe.Shape, Op: part})
	}
	return s.made[part.Key].Reshape(count, width)
}

func (s splitter) product(v ir.Value, op ir.MatMulOp, each int) ir.Value {
	plain, last := op, v.Rank()-1
	plain.Parts = 1
	var products []ir.Value
	for first := 0; first < v.Operands[ir.MatMulB].Dim(0).Fix(); first += each {
		products = append(products, s.reader(v.With(func(n *ir.Node) {
			s.takeRows(n, first, each)
			n.Op, n.Type, n.Shape = plain, n.Operands[ir.MatMulA].Type.Compute(), v.Shape.With(last, n.Operands[ir.MatMulB].Dim(0))
			n.Epilogue = ir.Result(n.Type, 0)
		})))
	}
	joined := ir.Concat(last, products...)
	return s.reader(v.Finish(func(at []ir.Expr) (results []ir.Expr) {
		for part := range op.Parts {
			results = append(results, joined.Compute(ir.With(at, last, at[last].Mul(op.Parts).Add(part))...))
		}
		return results
	}))
}

// takeRows leaves a product with some rows of its weights.
func (s splitter) takeRows(n *ir.Node, first, count int) {
	for i := ir.MatMulB; i < len(n.Operands); i++ {
		if n.Operands[i].Exists() {
			n.Operands[i] = s.rows(n.Operands[i], first, count)
		}
	}
}

// indexedProduct makes a product of each few slices, which skips the groups of the others.
func (s splitter) indexedProduct(v ir.Value, op ir.MatMulOp, each int) ir.Value {
	inline := func(x ir.Value) ir.Value { return x.WithOp(ir.MapOp{Inline: true}) }
	index, rows := v.Operands[ir.MatMulIndex].Flat(), v.Operands[ir.MatMulB].Dim(0).Fix()/op.Slices
	counts := ir.Full(ir.Coordinate, index.Shape, v.Dim(1))
	if v.Operands[ir.MatMulCounts].Exists() {
		counts = op.ForEachChoice(v, v.Operands[ir.MatMulCounts])
	}
	element := ir.Literal(v.Type, 0)
	for first := 0; first < op.Slices; first += each {
		part, own := op, index.Load(ir.Axes(index.Shape)...).Sub(first)
		part.Slices = min(each, op.Slices-first)
		product := s.reader(v.With(func(n *ir.Node) {
			s.takeRows(n, first*rows, each*rows)
			n.Op, n.Operands[ir.MatMulA] = part, op.ForEachChoice(v, n.Operands[ir.MatMulA])
			n.Operands[ir.MatMulIndex] = inline(valueOf(index.Shape, own.Clamp(0, part.Slices-1))).Unsqueeze(1)
			n.Operands[ir.MatMulCounts] = inline(valueOf(index.Shape, ir.Select(own.Within(part.Slices), counts.Load(ir.Axes(index.Shape)...), 0)))
		}))
		element = ir.Select(own.Within(part.Slices), elementOf(product), element)
	}
	return ir.Map(v.Type, v.Shape, func([]ir.Expr) ir.Expr { return element })
}

// reader returns v with its operands and its loads reading parts.
func (s splitter) reader(v ir.Value) ir.Value {
	if !slices.ContainsFunc(v.Inputs(), s.tooLarge) {
		return v
	}
	for _, load := range v.Body.Find(ir.KindLoad) {
		if v.IsMap() && s.tooLarge(load.Source()) && len(s.partsOf(load.Source())) > mostParts {
			return s.reader(s.inStages(v, load))
		}
	}
	return v.WithLoads(func(source ir.Value, at []ir.Expr) ir.Expr {
		if !s.tooLarge(source) {
			return ir.Expr{}
		}
		return choose(s.partsOf(source), ir.Flatten(at, source.Shape), 0)
	}).With(func(n *ir.Node) {
		for i, operand := range n.Operands {
			if s.tooLarge(operand) {
				n.Operands[i] = ir.Map(operand.Type, operand.Shape, func(at []ir.Expr) ir.Expr {
					return choose(s.partsOf(operand), ir.Flatten(at, operand.Shape), 0)
				}).WithOp(ir.MapOp{Inline: true})
			}
		}
	})
}

// partsOf divides a constant as a product would, so that an embedding shares its parts with one.
func (s splitter) partsOf(v ir.Value) (parts []ir.Value) {
	count, width := v.Shape.Count().Fix(), v.Base().Dim(-1).Fix()
	matrix := v.Reshape(count/width, width)
	if s.rowsThatFit(matrix) == 0 {
		matrix = v.Reshape(count, 1)
	}
	for first, each := 0, s.rowsThatFit(matrix); first < matrix.Dim(0).Fix(); first += each {
		parts = append(parts, s.rows(matrix, first, each).Flat())
	}
	return parts
}

func lengthOf(parts []ir.Value) (length sym.Dim) {
	for _, part := range parts {
		length = length.Add(part.Dim(0))
	}
	return length
}

// choose loads an element of consecutive parts, which begin at element first.
func choose(parts []ir.Value, index ir.Expr, first int) ir.Expr {
	if len(parts) == 1 {
		return parts[0].At(index.Sub(first))
	}
	low, high := parts[:len(parts)/2], parts[len(parts)/2:]
	middle := first + lengthOf(low).Fix()
	return ir.Select(index.Less(middle), choose(low, index, first), choose(high, index, middle))
}

// inStages does one of a Map's loads ahead of it, in Maps that each fill in what comes from some of the parts.
func (s splitter) inStages(v ir.Value, load ir.Expr) ir.Value {
	source, first := load.Source(), 0
	index, loaded := ir.Flatten(load.Args(), source.Shape), ir.Literal(source.Type, 0)
	for parts := range slices.Chunk(s.partsOf(source), mostParts) {
		length := lengthOf(parts).Fix()
		here := ir.Select(reaches(v.Body, load, map[ir.Expr]ir.Expr{}), index.Sub(first).Within(length), false)
		element := ir.Select(here, choose(parts, index, first), loaded)
		stage := s.reader(ir.Map(source.Type, v.Shape, func([]ir.Expr) ir.Expr { return element }))
		loaded, first = stage.At(ir.Axes(v.Shape)...), first+length
	}
	return v.With(func(n *ir.Node) {
		n.Body = n.Body.Replace(func(old ir.Expr, _ []ir.Expr) ir.Expr { return map[ir.Expr]ir.Expr{load: loaded}[old] })
	})
}

// reaches returns the condition under which evaluating e evaluates target. Elsewhere its coordinates may be unsafe.
func reaches(e, target ir.Expr, known map[ir.Expr]ir.Expr) ir.Expr {
	if known[e].Exists() {
		return known[e]
	}
	args, result := e.Args(), ir.Literal(ir.Truth, e == target)
	if e.Kind() == ir.KindSelect {
		result = ir.Select(args[0], reaches(args[1], target, known), reaches(args[2], target, known))
		args = args[:1]
	}
	for _, arg := range args {
		result = ir.Select(reaches(arg, target, known), true, result)
	}
	known[e] = result
	return result
}
