package emit

import (
	"fmt"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A concatenation picks an address and then loads, so that neighbours which read different parts don't take turns.

// joined reports whether a Select picks, by coordinates alone, one of several vectors that are stored alike.
func (w *writer) joined(e ir.Expr, lanes []int) (stored tensor.DType, ok bool) {
	args := e.Args()
	plain := func(e ir.Expr) bool { return len(e.Find(ir.KindLoad))+len(e.Find(ir.KindFault)) == 0 }
	if e.Kind() == ir.KindLoad {
		_, stored, whole := w.place(e, lanes)
		_, image := w.storage(e.Source().Base())
		return stored, whole && !image && plain(address(e))
	}
	if e.Kind() != ir.KindSelect || w.of(args[0]).spread != uniform || !plain(args[0]) {
		return stored, false
	}
	first, firstOK := w.joined(args[1], lanes)
	rest, restOK := w.joined(args[2], lanes)
	return first, firstOK && restOK && first == rest
}

func (w *writer) loadJoined(e ir.Expr, stored tensor.DType, lanes []int) []string {
	var pick func(e ir.Expr) string
	pick = func(e ir.Expr) string {
		if e.Kind() == ir.KindSelect {
			args := e.Args()
			return fmt.Sprintf("(%s ? %s : %s)", w.values(args[0], lanes)[0], pick(args[1]), pick(args[2]))
		}
		pointer, _, _ := w.place(e, lanes)
		return fmt.Sprintf("%s + %s", pointer, w.values(address(e), lanes)[0])
	}
	pointer := w.variable(fmt.Sprintf("global %s *", elementName(stored)), pick(e))
	all, names := w.variable(TypeName(e.Type(), w.width), loadVector(stored, w.width, pointer, "0")), make([]string, len(lanes))
	for lane := range names {
		names[lane] = component(all, w.width, lane)
	}
	return names
}
