package clbackend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// variantsAt bounds the variants of each implementation that a level of enable_auto_tune times.
var variantsAt = [...]int{1: 5, 2: 24}

const (
	// A timing covers enough replays to last about this long, and the best of a few is taken.
	timingSpan, mostReplays, timingRounds = 2 * time.Millisecond, 32, 4
	// The built-in choice stays unless another takes less than this share of its time.
	clearWin = 0.97
)

// A choice is an implementation's variant, which a search at some level found fastest.
type choice struct {
	name        string
	rank, level int
}

const choiceFormat = "%s variant %d at level %d"

// savedChoice returns the zero choice if a problem hasn't been tuned.
func (b *Backend) savedChoice(problem string) (c choice) {
	if _, err := fmt.Sscanf(b.findings.Get(program.Tuning, problem), choiceFormat, &c.name, &c.rank, &c.level); err != nil || c.rank < 0 {
		return choice{}
	}
	return c
}

// problemOf names the products that share a choice, and returns "" for what isn't tuned. Any variant is right at any
// size, so sizes that vary are rounded, and not guarded.
func problemOf(v ir.Value, builtIn string, plan impl.Plan) string {
	op, isProduct := v.Op.(ir.MatMulOp)
	// A step of a resident kernel is worth more there than its own time shows.
	if !isProduct || plan[0].Chain != nil {
		return ""
	}
	p, err := impl.AsMatMul(impl.Problem[ir.MatMulOp]{Value: v, Op: op})
	if err != nil {
		return ""
	}
	size := func(d sym.Dim) int { return d.Factor() * impl.PowerOfTwo(d.Example()/d.Factor()) }
	rows := strconv.Itoa(size(p.M))
	if p.AnyRows {
		rows = "any"
	}
	// Saved results are found by this text, so a new field adds to it only where it is set.
	kind := fmt.Sprintf("{%d %t %d %d}", op.Parts, op.Half, op.Bits, op.Block)
	if op.Bytes || op.Slices > 0 || op.Levels != nil {
		kind += fmt.Sprintf("{%t %d %t}", op.Bytes, op.Slices, op.Levels != nil)
	}
	return fmt.Sprintf("%s %v %dx%sx%dx%d %s loads=%d", builtIn, p.A.Type, size(p.Batch), rows, size(p.N), size(p.K),
		kind, p.A.Load(ir.Axes(p.A.Shape)...).Cost())
}

// preferTuned returns the launches of a saved choice for v, or else the built-in ones.
func (b *Backend) preferTuned(builtIn []device.Launch, plan impl.Plan, uses ir.Uses) []device.Launch {
	if b.onTrial || len(plan) == 0 || b.tuning == 0 && b.findings.Count(program.Tuning) == 0 {
		return builtIn
	}
	first := builtIn[0].(*launch)
	first.problem = problemOf(first.subject, first.name, plan)
	saved := b.savedChoice(first.problem)
	first.untuned = first.problem != "" && saved.level < b.tuning
	i := slices.IndexFunc(b.candidates(), func(c candidate) bool { return c.Name == saved.name })
	if i < 0 || first.untuned || saved.name == first.name && saved.rank == 0 {
		return builtIn
	}
	plan, err := b.planWith(b.candidates()[i], first.subject, uses, saved.rank)
	if err != nil {
		return builtIn
	}
	return launchesOf(b.candidates()[i], plan, first.subject, []string{first.name + ": tuning found another kernel faster"})
}

// tune searches for the products that enable_auto_tune hasn't seen, and then asks for another selection.
func (b *Backend) tune(ctx context.Context, launches []device.Launch) error {
	var waiting []*launch
	for _, l := range launches {
		if l := l.(*launch); l.untuned && !slices.ContainsFunc(waiting, func(other *launch) bool { return other.problem == l.problem }) {
			waiting = append(waiting, l)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	b.toTune.Add(int64(len(waiting)))
	for _, l := range waiting {
		err := b.findings.Learn(program.Tuning, l.problem, func() bool { return b.savedChoice(l.problem).level >= b.tuning }, func() (string, error) {
			best, err := b.search(ctx, isolated(l.subject, map[ir.Value]ir.Value{}), l.name, l.problem)
			return fmt.Sprintf(choiceFormat, best.name, best.rank, b.tuning), err
		})
		if err != nil {
			return fmt.Errorf("tuning %v: %w", l.subject, err)
		}
		b.tuned.Add(1)
	}
	return device.ErrReselect
}

// isolated returns v with inputs in the place of what other kernels compute for it.
func isolated(v ir.Value, done map[ir.Value]ir.Value) ir.Value {
	return v.WithInputs(func(input ir.Value) ir.Value {
		switch base := input.Base(); {
		case done[base].Exists():
		case base.IsGiven():
			done[base] = base
		case base.Op == ir.MapOp{Inline: true}:
			done[base] = isolated(base, done)
		default:
			done[base] = ir.Input(0, base.Type, base.Shape)
		}
		return done[input.Base()].Reshape(input.Shape)
	})
}

// choices lists the built-in choice for v, and then the rest within the bound.
func (b *Backend) choices(v ir.Value, builtIn string) []choice {
	list := []choice{{name: builtIn}}
	for _, c := range b.candidates() {
		seen := map[string]bool{}
		for rank := range variantsAt[b.tuning] {
			plan, err := b.planWith(c, v, ir.Uses{}, rank)
			if err != nil || seen[b.digest(c.Name, plan)] {
				break
			}
			if seen[b.digest(c.Name, plan)] = true; c.Name != builtIn || rank > 0 {
				list = append(list, choice{name: c.Name, rank: rank})
			}
		}
	}
	return list
}

// search returns the fastest choice whose result agrees with the built-in one's.
func (b *Backend) search(ctx context.Context, v ir.Value, builtIn, problem string) (choice, error) {
	choices := b.choices(v, builtIn)
	if len(choices) == 1 {
		return choices[0], nil
	}
	want, first, err := b.attempt(v, choices[0], 0)
	best, bestTime, toBeat := choices[0], first, time.Duration(clearWin*float64(first))
	for _, c := range choices[1:] {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			break
		}
		var got *tensor.Tensor
		var took time.Duration
		if got, took, err = b.attempt(v, c, toBeat); got == nil || want == nil {
			continue
		}
		if wrong := differences(got, want, roundsToHalf(v)); wrong != nil {
			b.warnOnce("tuning "+c.name, "tuning passes over variant %d of %s for %s, whose %v", c.rank, c.name, problem, wrong)
		} else if took < toBeat {
			best, bestTime, toBeat = c, took, took
		}
	}
	status.Logf(status.Info, "tuned %s among %d kernels: %s variant %d takes %v, and the built-in choice %v",
		problem, len(choices), best.name, best.rank, bestTime, first)
	return best, err
}

// attempt runs and times a choice, briefly if it is far slower than toBeat. There is no result if it can't run.
func (b *Backend) attempt(v ir.Value, c choice, toBeat time.Duration) (*tensor.Tensor, time.Duration, error) {
	other := b.favouring(c.name)
	other.capabilities.Rank = c.rank
	t, err := other.try(v)
	defer t.release()
	if u := (*unfit)(nil); other.candidate(c.name).dropped != nil || errors.As(err, &u) || status.CodeOf(err) == status.OutOfMemory && other.context.Lost() == nil {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	results, err := t.results()
	if err != nil {
		return nil, 0, err
	}
	took, err := t.time(1)
	if err != nil || toBeat > 0 && took > 2*toBeat+timingSpan {
		return results[0], took, err
	}
	replays := min(int(timingSpan/max(took, 1))+1, mostReplays)
	took, err = t.fastest(replays, timingRounds)
	return results[0], took / time.Duration(replays), err
}
