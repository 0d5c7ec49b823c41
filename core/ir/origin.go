package ir

import "slices"

// Origin is a node of the model that a value computes, wholly or in part. Only graphs that are profiled have any.
type Origin struct {
	Name string `json:"name"`
	Op   string `json:"op"`
}

// SetOrigin gives an origin to the values that a node has just made, which are those that have none yet.
func SetOrigin(results []Value, origin Origin) {
	var visit func(v Value, isResult bool)
	visit = func(v Value, isResult bool) {
		if !v.Exists() || v.IsGiven() || v.Base().origins != nil {
			return
		}
		v = v.Base()
		if isResult || !v.mayBeShared() {
			v.origins = []Origin{origin}
		} else {
			v.origins = []Origin{}
		}
		for _, input := range v.inputs {
			visit(input, false)
		}
	}
	for _, v := range results {
		visit(v, true)
	}
}

// mayBeShared reports index arithmetic and fills, which layers may have in common. That would put all of their names on each.
func (v Value) mayBeShared() bool { return v.IsMap() && (!v.Type.IsFloat() || len(v.inputs) == 0) }

// Origins returns those of v and of the values that are computed with it, because they aren't stored.
func (v Value) Origins(stored func(Value) bool) (origins []Origin) {
	seen := map[Value]bool{}
	var visit func(Value)
	visit = func(v Value) {
		seen[v] = true
		for _, input := range v.inputs {
			input = input.Base()
			if !seen[input] && !stored(input) {
				visit(input)
			}
		}
		origins = union(origins, v.origins)
	}
	visit(v.Base())
	return origins
}

// carryOrigins follows a rewrite, so that no pass has to. The origins of a value that is gone go to the new values
// that it was made of, or if none is left, to its readers.
func carryOrigins(order []Value, done map[Value]Value, results []Value) {
	if !slices.ContainsFunc(order, func(v Value) bool { return v.origins != nil }) {
		return
	}
	alive, claimed, homeless := map[Value]bool{}, map[Value]bool{}, map[Value][]Origin{}
	for _, v := range Sorted(results...) {
		alive[v] = true
	}
	var give func(v Value, origins []Origin) (taken bool)
	give = func(v Value, origins []Origin) (taken bool) {
		// A copy that only keeps an operand out of this kernel may become part of the one before.
		isCopy := v.Op == MapOp{Stored: true} && v.Body.Kind() == KindLoad
		claimed[v], taken = true, alive[v] && !isCopy
		if taken {
			v.origins = union(origins, v.origins)
		}
		for _, input := range v.inputs {
			input = input.Base()
			if !claimed[input] && !input.IsGiven() {
				if input.mayBeShared() && v.Type.IsFloat() {
					continue
				}
				taken = give(input, origins) || taken
			}
		}
		return taken
	}
	for _, old := range order {
		var origins []Origin
		for _, input := range old.inputs {
			origins = union(origins, homeless[input])
		}
		origins = union(origins, old.origins)
		heir := heirOf(old, done[old].Base())
		isView := claimed[heir] && (old.Base() != old || old.IsMap() && old.Body.Kind() == KindLoad)
		if !heir.IsGiven() && (isView || !give(heir, origins)) {
			homeless[old] = origins
		}
	}
}

// heirOf looks through the slice that stands for a product once it has been merged with its siblings.
func heirOf(old, v Value) Value {
	if !old.IsMap() && v.IsMap() && len(v.inputs) == 1 && v.inputs[0].Base().Op.Name() == old.Op.Name() {
		return v.inputs[0].Base()
	}
	return v
}

func union(a, b []Origin) []Origin {
	a = slices.Clip(a)
	for _, origin := range b {
		if !slices.Contains(a, origin) {
			a = append(a, origin)
		}
	}
	return a
}
