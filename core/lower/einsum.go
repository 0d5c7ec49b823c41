package lower

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// A term is an operand of an Einsum, with a label for each axis. The axes of an ellipsis have labels below 'A'.
type term struct {
	ir.Value
	labels []rune
}

var einsumTerm = regexp.MustCompile(`^([A-Za-z]*)(\.\.\.)?([A-Za-z]*)$`)

// parseLabels reads a term, asking dots how many axes an ellipsis stands for beside a number of letters.
func parseLabels(text string, dots func(letters int) int) []rune {
	parts := einsumTerm.FindStringSubmatch(text)
	if parts == nil {
		invalid("%q is not a term of an equation", text)
	}
	labels := []rune(parts[1])
	if parts[2] != "" {
		for back := dots(len(parts[1]) + len(parts[3])); back > 0; back-- {
			labels = append(labels, rune(-back))
		}
	}
	return append(labels, []rune(parts[3])...)
}

func einsum(n *Node) ir.Value {
	left, right, explicit := strings.Cut(strings.ReplaceAll(n.Text("equation"), " ", ""), "->")
	var terms []term
	sizes, counts, dots := map[rune]sym.Dim{}, map[rune]int{}, 0
	for i, text := range checkLength("the equation", strings.Split(left, ","), len(n.inputs)) {
		x := n.Input(i)
		labels := checkLength("term "+text, parseLabels(text, func(letters int) int { return x.Rank() - letters }), x.Rank())
		for axis, label := range labels {
			counts[label]++
			if counts[label] == 1 {
				sizes[label] = x.Dim(axis)
			}
			sizes[label], dots = ir.Broadcast(sym.Shape{sizes[label]}, x.Shape[axis:axis+1])[0], max(dots, -int(label))
		}
		terms = append(terms, term{x, labels})
	}
	output := slices.DeleteFunc(slices.Sorted(maps.Keys(counts)), func(label rune) bool { return label > 0 && counts[label] > 1 })
	if explicit {
		output = parseLabels(right, func(int) int { return dots })
	}
	for i, label := range output {
		if counts[label] == 0 || slices.Index(output, label) != i {
			invalid("the output's label %q is repeated, or is in no input", label)
		}
	}
	product := terms[0]
	for i := 1; i < len(terms); i++ {
		needed := slices.Clone(output)
		for _, later := range terms[i+1:] {
			needed = append(needed, later.labels...)
		}
		product = contract(product, terms[i], needed, sizes)
	}
	return product.arranged(output, sizes)
}

// labelsWhere returns the term's distinct labels that pass a test.
func (t term) labelsWhere(keep func(rune) bool) []rune {
	var labels []rune
	for _, label := range t.labels {
		if keep(label) && !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	return labels
}

func labelledShape(labels []rune, sizes map[rune]sym.Dim) sym.Shape {
	return each(labels, func(label rune) sym.Dim { return sizes[label] })
}

// arranged returns the term with the given axes, summed over its others.
func (t term) arranged(labels []rune, sizes map[rune]sym.Dim) ir.Value {
	summed := t.labelsWhere(func(label rune) bool { return !slices.Contains(labels, label) })
	return ir.Reduce(summing, t.Type, labelledShape(labels, sizes), labelledShape(summed, sizes), func(at, over []ir.Expr) ir.Expr {
		all, coordinates := slices.Concat(labels, summed), slices.Concat(at, over)
		return t.AtBroadcast(each(t.labels, func(label rune) ir.Expr { return coordinates[slices.Index(all, label)] }))
	})
}

// contract multiplies two terms as a batch of matrices, keeping the labels that are needed later.
func contract(a, b term, needed []rune, sizes map[rune]sym.Dim) term {
	group := func(t, other term, shared, kept bool) []rune {
		return t.labelsWhere(func(label rune) bool {
			return slices.Contains(other.labels, label) == shared && slices.Contains(needed, label) == kept
		})
	}
	batch, inner := group(a, b, true, true), group(a, b, true, false)
	rows, columns := group(a, b, false, true), group(b, a, false, true)
	count := func(labels []rune) sym.Dim { return labelledShape(labels, sizes).Count() }
	matrices := func(t term, outer []rune) ir.Value {
		return t.arranged(slices.Concat(batch, outer, inner), sizes).Reshape(labelledShape(batch, sizes), count(outer), count(inner))
	}
	labels := slices.Concat(batch, rows, columns)
	return term{ir.MatMul(matrices(a, rows), matrices(b, columns)).Reshape(labelledShape(labels, sizes)), labels}
}
