package ir

import "fmt"

// Verify checks what every pass and back end relies on. A failure is a bug in a lowering or a pass.
func Verify(outputs []Value) error {
	for _, v := range Sorted(outputs...) {
		if err := verify(v); err != nil {
			return fmt.Errorf("internal error: %v: %w", v, err)
		}
	}
	return nil
}

func verify(v Value) error {
	for _, size := range v.Shape {
		if size.Example() < 0 {
			return fmt.Errorf("a dimension is %d", size.Example())
		}
	}
	if v.Op == (ViewOp{}) && v.Operands[0].Op == (ViewOp{}) {
		return fmt.Errorf("it views the view %v", v.Operands[0])
	}
	stored := v.Epilogue
	if v.IsMap() {
		stored = v.Body
	}
	if stored.Exists() && stored.Type() != v.Type.Compute() {
		return fmt.Errorf("it stores an expression of type %v", stored.Type())
	}
	if results := v.Body.Find(KindResult); len(results) > 0 {
		return fmt.Errorf("its body uses result %d of an epilogue", results[0].Index())
	}
	if err := verifyCoordinates(v.Body, v.Rank()+len(v.Over)); err != nil {
		return err
	}
	return verifyCoordinates(v.Epilogue, v.Rank())
}

func verifyCoordinates(e Expr, rank int) error {
	for _, axis := range e.Find(KindAxis) {
		if axis.Index() >= rank {
			return fmt.Errorf("it uses axis %d of %d", axis.Index(), rank)
		}
	}
	for _, load := range e.Find(KindLoad) {
		for _, coordinate := range load.Args() {
			if coordinate.Type() != Coordinate {
				return fmt.Errorf("it loads at a coordinate of type %v", coordinate.Type())
			}
		}
	}
	return nil
}
