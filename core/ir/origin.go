package ir

import "slices"

// Origin is a node of the model that a value computes, wholly or in part. Only graphs that are profiled have any.
type Origin struct {
	Name string `json:"name"`
	Op   string `json:"op"`
}

// Attribute gives an origin to the values that a node has just made, which are those that have none yet.
func Attribute(results []Value, origin Origin) {
	var visit func(v Value, isResult bool)
	visit = func(v Value, isResult bool) {
		if !v.Exists() || v.IsGiven() || v.Base().origins != nil {
			return
		}
		// Every layer's attention shares its index arithmetic, which would put all of their names on each.
		if v = v.Base(); isResult || v.Type.IsFloat() || !v.IsMap() {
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

// Origins returns those of v and of the values that are computed with it, because they aren't stored.
func (v Value) Origins(stored func(Value) bool) (origins []Origin) {
	seen := map[Value]bool{}
	var visit func(Value)
	visit = func(v Value) {
		seen[v] = true
		for _, input := range v.inputs {
			if input = input.Base(); !seen[input] && !stored(input) {
				visit(input)
			}
		}
		origins = union(origins, v.origins)
	}
	visit(v.Base())
	return origins
}

// carryOrigins follows a rewrite, so that no pass has to. The origins of a value that is gone go to its readers.
func carryOrigins(order []Value, done map[Value]Value, results []Value) {
	if !slices.ContainsFunc(order, func(v Value) bool { return v.origins != nil }) {
		return
	}
	alive, claimed, homeless := map[Value]bool{}, map[Value]bool{}, map[Value][]Origin{}
	for _, v := range Sorted(results...) {
		alive[v] = true
	}
	var give func(v Value, origins []Origin)
	give = func(v Value, origins []Origin) {
		v.origins, claimed[v] = union(origins, v.origins), true
		for _, input := range v.inputs {
			if input = input.Base(); !claimed[input] && !input.IsGiven() {
				give(input, origins)
			}
		}
	}
	for _, old := range order {
		var origins []Origin
		for _, input := range old.inputs {
			origins = union(origins, homeless[input])
		}
		switch heir := heirOf(old, done[old].Base()); {
		case heir.IsGiven():
		case alive[heir]:
			give(heir, union(origins, old.origins))
		default:
			homeless[old] = union(origins, old.origins)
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
