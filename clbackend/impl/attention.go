package impl

import (
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Float is the type that written kernels compute in.
const Float = tensor.Float32

// Attention is an attention as kernels see it: Batch tasks, each of at most Queries neighbouring tokens of one sequence.
type Attention struct {
	Problem[ir.AttentionOp]
	// K and V are the caches as they are stored.
	K, V, Start              ir.Value
	Batch, Queries, Capacity sym.Dim
	// Group is how many heads share a KV head.
	KVHeads, Group, Size, ValueSize int
	// Paged says that K and V are pools, and Mixed that the step has prompts. Its tasks then vary too much for a kernel
	// to be chosen by their number.
	Paged, Mixed bool
	// Tokens counts the queries of the whole step.
	Tokens sym.Dim

	paging ir.Paging
	// tiled says that the tasks are the paging's tiles.
	tiled bool
	// headsFirst, if it exists, is stored in the place of the result.
	headsFirst ir.Value
}

// An AttentionPlanner returns an attention's kernels, or declines.
type AttentionPlanner func(Attention, Device) (Plan, error)

// ForAttention makes an Implementation of attention. Where a step has both prompts and single tokens, plan takes the
// prompts, and the tokens go to the first of forTokens and plan that accepts them.
func ForAttention(name string, plan AttentionPlanner, forTokens ...AttentionPlanner) Implementation {
	return Implementation{name, func(v ir.Value, uses ir.Uses, dev Device) (Plan, error) {
		var a Attention
		if putsHeadsFirst(v, uses) {
			a.headsFirst, v = v, v.Body.Source()
		}
		op, attends := v.Op.(ir.AttentionOp)
		if !attends {
			return nil, ErrOtherPrimitive
		}
		q := v.Operands[ir.AttentionQ]
		a.Problem, a.K, a.V, a.Start = Problem[ir.AttentionOp]{v, op, uses}, v.Operands[ir.AttentionK], v.Operands[ir.AttentionV], v.Operands[ir.AttentionStart]
		a.Batch, a.Queries, a.Capacity = q.Dim(0), q.Dim(2), a.K.Dim(2)
		a.KVHeads, a.Size, a.ValueSize = a.K.Dim(1).Fix(), q.Dim(3).Fix(), a.V.Dim(3).Fix()
		if q.Type.Compute() != Float || a.Size == 0 || a.Capacity.Equal(0) {
			return Decline("it needs float queries and keys that aren't empty")
		}
		a.Group = q.Dim(1).Fix() / a.KVHeads
		a.paging, a.Paged = ir.PagingOf(v)
		a.Mixed, a.Tokens = a.paging.Tiles.Exists(), a.Batch.Mul(a.Queries)
		if !a.Mixed {
			return plan(a, dev)
		}

		prompts, tokens := a, a
		prompts.Batch, prompts.Queries, prompts.tiled = a.paging.Tiles.Dim(0), sym.Const(ir.TileRows), true
		tokens.Batch = a.paging.Singles
		kernels, err := plan(prompts, dev)
		if err != nil || tokens.Batch.Is(0) {
			return kernels, err
		}
		for _, planner := range slices.Concat(forTokens, []AttentionPlanner{plan}) {
			var more Plan
			if more, err = planner(tokens, dev); err == nil {
				return append(kernels, more...), nil
			}
		}
		return nil, err
	}}
}

// putsHeadsFirst reports a Map that only swaps the queries and heads of an attention that nothing else reads. One with a
// cache must keep its place among the appends.
func putsHeadsFirst(v ir.Value, uses ir.Uses) bool {
	if !v.IsMap() || v.Body.Kind() != ir.KindLoad {
		return false
	}
	source := v.Body.Source()
	_, attends := source.Op.(ir.AttentionOp)
	isCache := func(operand ir.Value) bool {
		return operand.Exists() && operand.Base().Op == ir.CacheAppendOp{InPlace: true}
	}
	return attends && uses.Private(source) && !slices.ContainsFunc(source.Operands, isCache) && v.Type == source.Type &&
		slices.Equal(v.Shape, swapped(source.Shape)) && slices.Equal(v.Body.Args(), swapped(ir.Axes(v.Shape)))
}

func swapped[S ~[]T, T any](x S) S { return S{x[0], x[2], x[1], x[3]} }

// Describe gives a kernel the sizes, and these:
//
//	find_batch(ARGS, task), count_queries(ARGS, task)    a task's batch, as the accessors know it, and its number of queries
//	find_cache(ARGS, batch)                           what stands for the batch in the accessors of keys and values
//	load_start(ARGS, batch)                           the position of its first query
//	score(ARGS, batch, head, query, key, product)     a product when scaled, capped, masked and biased
//	normaliser(ARGS, head, total, top)                see Normaliser
func (p Attention) Describe(k *emit.Kernel) {
	k.Define(emit.Macros{
		"BATCH": p.Batch, "QUERIES": p.Queries, "CAPACITY": p.Capacity, "KV_HEADS": p.KVHeads, "GROUP": p.Group, "SIZE": p.Size,
		"VALUE_SIZE": p.ValueSize, "CAUSAL": p.Start.Exists(), "WINDOW": p.Op.Window,
	})
	index := ir.Axis(0)
	batch, queries, cache, start := index, ir.Coord(p.Queries), index, ir.Coord(0)
	if p.tiled {
		batch, queries = p.paging.Tiles.Load(index, ir.Coord(0)), p.paging.Tiles.Load(index, ir.Coord(1))
	}
	if p.Paged {
		cache = p.paging.FirstPage.Load(ir.Axes(p.Start.Shape)...)
	}
	if p.Start.Exists() {
		start = p.Start.Load(ir.Axes(p.Start.Shape)...)
	}
	k.Function("find_batch", 1, 1, batch)
	k.Function("count_queries", 1, 1, queries)
	k.Function("find_cache", 1, 1, cache)
	k.Function("load_start", 1, 1, start)
	k.FunctionOf("score", 4, 1, p.score())
	k.FunctionOf("normaliser", 1, 2, p.Normaliser(index, ir.Result(Float, 0), ir.Result(Float, 1)))
}

// Normaliser returns what a query's sums are multiplied by, given the total of its weights and its highest score.
func (p Attention) Normaliser(head, total, top ir.Expr) ir.Expr {
	if sink := p.Operands[ir.AttentionSink]; sink.Exists() {
		total = total.Add(sink.Load(head).Cast(Float).Sub(top).Apply(ir.Exp))
	}
	inverse := total.Like(1).Div(total)
	switch p.Op.Zeroes {
	case ir.BlindQueries:
		return ir.Select(total.Equal(0), 0, inverse)
	case ir.AllQueries:
		return ir.Select(total.Equal(0).Or(top.Equal(math.MaxFloat32)), 0, inverse)
	}
	return inverse
}

func (p Attention) score() ir.Expr {
	score := ir.Result(Float, 0).Mul(p.Op.Scale)
	if p.Op.SoftCap != 0 {
		score = score.Div(p.Op.SoftCap).Apply(ir.Tanh).Mul(p.Op.SoftCap)
	}
	if keep := p.Operands[ir.AttentionKeep]; keep.Exists() {
		score = ir.Select(keep.Load(ir.Axes(keep.Shape)...), score, 0)
	}
	if bias := p.Operands[ir.AttentionBias]; bias.Exists() {
		score = score.Add(bias.Load(ir.Axes(bias.Shape)...))
	}
	if p.Op.Zeroes == ir.AllQueries {
		// The weights stay finite, and Normaliser knows the query by its highest score.
		score = ir.Select(score.Less(math.Inf(1)), score, math.MaxFloat32)
	}
	return score
}

// LoadQueries defines load_q(ARGS, batch, head, query, element).
func (p Attention) LoadQueries(k *emit.Kernel, width int) {
	q := p.Operands[ir.AttentionQ]
	k.Function("load_q", 4, width, q.Load(p.ofQuery(ir.Axes(q.Shape), 2)...))
}

// StoreResults defines store(ARGS, batch, query, head, element, result).
func (p Attention) StoreResults(k *emit.Kernel, width int) {
	result, at := p.Value, p.ofQuery(ir.Axes(p.Shape), 1)
	if p.headsFirst.Exists() {
		result, at = p.headsFirst, swapped(at)
	}
	k.Put("store", 4, width, result, at, ir.Result(p.Type, 0))
}

// ofQuery allows for each query of a tile being a batch of its own.
func (p Attention) ofQuery(at []ir.Expr, queryAxis int) []ir.Expr {
	if p.tiled {
		return ir.With(at, 0, at[0].Add(ir.Axis(queryAxis)))
	}
	return at
}

// InOrder returns K or V as [cache, KV head, position, element], where find_cache gives the first coordinate.
func (p Attention) InOrder(cache ir.Value) ir.Value {
	if !p.Paged {
		return cache
	}
	shape := cache.Shape.With(0, math.MaxInt32).With(2, math.MaxInt32)
	return ir.Map(cache.Type, shape, func(at []ir.Expr) ir.Expr { return cache.At(p.paging.Locate(cache, at)...) }).WithOp(ir.MapOp{Inline: true})
}

// FindRows defines find_row(ARGS, cache, KV head, position), which counts the rows before that one in K's and V's memory.
func (p Attention) FindRows(k *emit.Kernel) {
	at := []ir.Expr{ir.Axis(0), ir.Axis(1), ir.Axis(2)}
	if p.Paged {
		at = p.paging.Locate(p.K, at)
	}
	k.Function("find_row", 3, 1, ir.Flatten(at, p.K.Shape[:3]))
}

// CanAppend reports whether a kernel may write the new keys and values itself: each task has one query, and they are
// appended in place for this attention alone.
func (p Attention) CanAppend() bool {
	appends := func(cache ir.Value) bool {
		return cache.Op == (ir.CacheAppendOp{InPlace: true}) && len(p.Uses.Readers(cache)) == 1 &&
			cache.Operands[ir.CacheStart] == p.Start && cache.Operands[ir.CacheRows].Dim(2).Is(1)
	}
	return p.Queries.Is(1) && !p.Mixed && appends(p.K) && appends(p.V)
}

// LoadAndAppend defines load_q, load_k and load_v, for a kernel that takes so many heads at once. If those are all that
// share a KV head, and it can append, APPEND is true and it also gets append_k, append_v and count_earlier.
func (p Attention) LoadAndAppend(k *emit.Kernel, heads, width int) {
	appends := heads == p.Group && p.CanAppend()
	k.Define(emit.Macros{"APPEND": appends})
	if appends {
		p.CountEarlier(k)
		AppendRows(k, "append_k", p.K, ir.Axes(p.K.Operands[ir.CacheRows].Shape), 4, width)
		AppendRows(k, "append_v", p.V, ir.Axes(p.V.Operands[ir.CacheRows].Shape), 4, width)
	}
	p.LoadQueries(k, width)
	k.Load("load_k", p.InOrder(p.K), width)
	k.Load("load_v", p.InOrder(p.V), width)
}

// CountEarlier defines count_earlier(ARGS, batch), for a kernel that appends. That many of the batches just before this one
// hold its sequence's previous tokens, which aren't in the cache yet either. It is below LongestRun.
func (p Attention) CountEarlier(k *emit.Kernel) {
	earlier := ir.Coord(0)
	if p.LongestRun() > 1 {
		earlier = p.paging.Earlier.Load(ir.Axis(0))
	}
	k.Function("count_earlier", 1, 1, earlier)
}

// LongestRun is how many new rows of one sequence a kernel that appends must allow for.
func (p Attention) LongestRun() int {
	if p.Paged && !p.Batch.Is(1) && p.CanAppend() {
		return ir.LongestRun
	}
	return 1
}

// AppendRows defines an accessor that copies the element at of a CacheAppend's new rows into the cache.
func AppendRows(k *emit.Kernel, name string, cache ir.Value, at []ir.Expr, rank, width int) {
	k.Put(name, rank, width, cache, ir.Destination(cache, at), cache.Operands[ir.CacheRows].Load(at...))
}
