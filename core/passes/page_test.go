package passes

import (
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

func TestTokensAreNotSortedOrTransformedTogether(t *testing.T) {
	scope := sym.NewScope()
	rows, past := scope.Symbol(5), scope.Symbol(7)
	x, paging := ir.Input(0, tensor.Float32, sym.ShapeOf(rows, 6)), ir.Paging{Positions: ir.Input(1, tensor.Int32, sym.Shape{rows})}
	for name, alongRows := range map[string]func(ir.Value) ir.Value{
		"sort":      func(x ir.Value) ir.Value { return x.Order(1, ir.Ascending) },
		"transform": func(x ir.Value) ir.Value { return ir.Fourier(ir.FourierOp{}, x.Unsqueeze(2), x.Dim(1)) },
	} {
		page := func(x ir.Value) error {
			return status.Attempt(func() { Page([]ir.Value{alongRows(x)}, past, nil, paging) })
		}
		if err := page(x); err != nil {
			t.Errorf("a %s of each token: %v", name, err)
		}
		if err := page(x.Swap(0, 1)); err == nil || !strings.Contains(err.Error(), "mixes tokens") {
			t.Errorf("a %s across tokens: got %v", name, err)
		}
	}
}
