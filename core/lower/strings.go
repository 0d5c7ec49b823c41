package lower

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var stringOps = operators{
	"RegexFullMatch":   many(regexFullMatch, "pattern").onAnyValue(),
	"StringConcat":     many(stringConcat).takes(2).onAnyValue(),
	"StringNormalizer": many(stringNormalizer, "case_change_action=NONE|LOWER|UPPER is_case_sensitive locale stopwords").onAnyValue(),
	"StringSplit":      many(stringSplit, "delimiter maxsplit").gives(2).onAnyValue(),
}

func textTensor(shape []int, texts ...string) *tensor.Tensor {
	return &tensor.Tensor{Type: tensor.String, Shape: shape, Strings: texts}
}

// Strings returns a required input that must hold strings.
func (n *Node) Strings(i int) ir.Value {
	if n.Input(i).Type != tensor.String {
		invalid("input %d is %v, want strings", i, n.Input(i).Type)
	}
	return n.Input(i)
}

// stringNumber is the type that stands in for strings. No operator on strings has another use for it.
const stringNumber = tensor.Uint32

// withNumberedStrings lets any operator that moves or compares elements work on strings, by giving it their ranks in
// sorted order. The empty string is 0, as padding is.
func (n *Node) withNumberedStrings(lower func(*Node) []ir.Value) []ir.Value {
	var args []ir.Value
	given := each(n.inputs, ir.Value.Exists)
	for i, v := range n.inputs {
		if v.Exists() && !v.Type.Valid() {
			invalid("input %d is a %v, want a tensor", i, v.Type)
		}
		if v.Exists() {
			args = append(args, v)
		}
	}
	numbered := n.function(func(n *Node, args []ir.Value) []ir.Value {
		inputs := make([]ir.Value, len(given))
		for i := range inputs {
			if given[i] {
				inputs[i], args = args[0], args[1:]
			}
		}
		return lower(n.With(inputs...))
	})
	return n.onHost(func(m Machine, args []*tensor.Tensor) []*tensor.Tensor {
		table := []string{""}
		for _, arg := range args {
			table = append(table, arg.Strings...)
		}
		slices.Sort(table)
		table = slices.Compact(table)
		results := m.Run(numbered, each(args, func(t *tensor.Tensor) *tensor.Tensor { return numberStrings(t, table) })...)
		return each(results, func(t *tensor.Tensor) *tensor.Tensor {
			if t.Type != stringNumber {
				return t
			}
			numbers := m.Read(t)
			return makeStrings(t.Shape, func(i int) (_, _ string) { return table[numbers.Int(i)], "" })
		})
	}, args...)
}

func numberStrings(t *tensor.Tensor, table []string) *tensor.Tensor {
	if t.Type != tensor.String {
		return t
	}
	return tensor.Of(stringNumber, t.Shape, each(t.Strings, func(text string) int { return sort.SearchStrings(table, text) })...)
}

func (n *Node) castStrings(x ir.Value, to tensor.DType) ir.Value {
	return n.onHost(func(_ Machine, args []*tensor.Tensor) []*tensor.Tensor {
		from := args[0]
		if to == tensor.String {
			return []*tensor.Tensor{makeStrings(from.Shape, func(i int) (_, _ string) { return formatElement(from, i), "" })}
		}
		result := tensor.New(to, from.Shape...)
		for i, text := range from.Strings {
			parse(text, to).Store(result, i)
		}
		return []*tensor.Tensor{result}
	}, x)[0]
}

func formatElement(t *tensor.Tensor, i int) string {
	switch {
	case t.Type == tensor.Uint64:
		return strconv.FormatUint(uint64(t.Int(i)), 10)
	case !t.Type.IsFloat():
		return strconv.FormatInt(t.Int(i), 10)
	case math.IsInf(t.Float(i), 0):
		return strings.ToUpper(strings.TrimPrefix(fmt.Sprint(t.Float(i)), "+"))
	}
	return strconv.FormatFloat(t.Float(i), 'g', -1, t.Type.Compute().Bits())
}

func parse(text string, to tensor.DType) ir.Scalar {
	text = strings.TrimSpace(text)
	if whole, ok := new(big.Int).SetString(text, 10); ok && to.IsInteger() {
		return ir.Scalar{Int: int64(whole.And(whole, new(big.Int).SetUint64(math.MaxUint64)).Uint64())}
	}
	number, err := strconv.ParseFloat(text, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		invalid("%q is not a number", text)
	}
	return ir.Scalar{Float: number}.Convert(tensor.Float64, to)
}

func regexFullMatch(n *Node) []ir.Value {
	pattern, err := regexp.Compile(n.Text("pattern", ""))
	if err != nil {
		invalid("the pattern is invalid: %v", err)
	}
	pattern.Longest()
	return n.onHost(func(_ Machine, args []*tensor.Tensor) []*tensor.Tensor {
		matches := tensor.New(tensor.Bool, args[0].Shape...)
		for i, text := range args[0].Strings {
			if slices.Equal(pattern.FindStringIndex(text), []int{0, len(text)}) {
				matches.SetInt(i, 1)
			}
		}
		return []*tensor.Tensor{matches}
	}, n.Strings(0))
}

func stringConcat(n *Node) []ir.Value {
	a, b := n.Strings(0), n.Strings(1)
	places := func(x ir.Value) ir.Value {
		return ir.Iota(sym.Shape{x.Shape.Count()}, 0).Reshape(x.Shape).Expand(ir.Broadcast(a.Shape, b.Shape))
	}
	return n.onHost(func(_ Machine, args []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{makeStrings(args[2].Shape, func(i int) (_, _ string) {
			return args[0].Strings[args[2].Int(i)], args[1].Strings[args[3].Int(i)]
		})}
	}, a, b, places(a), places(b))
}

func stringNormalizer(n *Node) []ir.Value {
	if x := n.Strings(0); x.Rank() != 1 && (x.Rank() != 2 || !x.Dim(0).Equal(1)) {
		invalid("the input has shape %v, want [C] or [1,C]", x.Shape)
	}
	lower, upper := strings.ToLower, strings.ToUpper
	if locale := n.Text("locale", ""); strings.HasPrefix(locale, "tr") || strings.HasPrefix(locale, "az") {
		lower = func(text string) string { return strings.ToLowerSpecial(unicode.TurkishCase, text) }
		upper = func(text string) string { return strings.ToUpperSpecial(unicode.TurkishCase, text) }
	}
	change := map[string]func(string) string{"NONE": strings.Clone, "LOWER": lower, "UPPER": upper}[n.Text("case_change_action", "NONE")]
	key := lower
	if n.Flag("is_case_sensitive", false) {
		key = strings.Clone
	}
	stopwords := each(n.Texts("stopwords"), key)
	return n.onHost(func(_ Machine, args []*tensor.Tensor) []*tensor.Tensor {
		kept := slices.DeleteFunc(slices.Clone(args[0].Strings), func(word string) bool { return slices.Contains(stopwords, key(word)) })
		if len(kept) == 0 {
			kept = []string{""}
		}
		shape := slices.Clone(args[0].Shape)
		shape[len(shape)-1] = len(kept)
		return []*tensor.Tensor{textTensor(shape, each(kept, change)...)}
	}, n.Input(0))
}

func stringSplit(n *Node) []ir.Value {
	delimiter, limit := n.Text("delimiter", ""), n.Int("maxsplit", -1)
	return n.onHost(func(_ Machine, args []*tensor.Tensor) []*tensor.Tensor {
		rows := each(args[0].Strings, func(text string) []string { return splitText(text, delimiter, limit) })
		counts := each(rows, func(row []string) int { return len(row) })
		width := slices.Max(append(slices.Clip(counts), 0))
		words := tensor.New(tensor.String, append(slices.Clone(args[0].Shape), width)...)
		for i, row := range rows {
			copy(words.Strings[i*width:], row)
		}
		return []*tensor.Tensor{words, tensor.Of(tensor.Int64, args[0].Shape, counts...)}
	}, n.Strings(0))
}

// splitText cuts at most limit times, if that isn't negative. With no delimiter it cuts at runs of white space.
func splitText(text, delimiter string, limit int) []string {
	if limit < 0 || limit > len(text) {
		limit = len(text)
	}
	if delimiter != "" {
		return strings.SplitN(text, delimiter, limit+1)
	}
	var words []string
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		end := strings.IndexFunc(text, unicode.IsSpace)
		if end < 0 || len(words) == limit {
			end = len(text)
		}
		words, text = append(words, text[:end]), text[end:]
	}
	return words
}
