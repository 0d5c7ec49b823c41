package tune

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/clbackend/trial"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// variantsAt bounds the variants of each implementation that a level of enable_auto_tune times.
var variantsAt = [...]int{1: 5, 2: 24}

// The built-in choice stays unless another takes less than this share of its time.
const clearWin = 0.97

// A choice is an implementation's variant, which a search at some level found fastest.
type choice struct {
	name           string
	variant, level int
}

const choiceFormat = "%s variant %d at level %d"

// savedChoice returns the zero choice if a problem hasn't been tuned.
func (t *Tuner) savedChoice(problem string) (c choice) {
	if _, err := fmt.Sscanf(t.Findings.Get(program.Tuning, problem), choiceFormat, &c.name, &c.variant, &c.level); err != nil || c.variant < 0 {
		return choice{}
	}
	return c
}

// problemOf names the products that share a choice, and returns "" for what isn't tuned. Any variant is right at any
// size, so sizes that vary are rounded, and not guarded.
func problemOf(builtIn *dispatch.Launch) string {
	v := builtIn.Subject()
	op, isProduct := v.Op.(ir.MatMulOp)
	// A step of a persistent kernel is worth more there than its own time shows.
	if !isProduct || builtIn.Kernel.Persistent != nil {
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
	kind := fmt.Sprintf("{%d %t %d %d}", op.Parts, op.AllowFP16, op.Bits, op.Block)
	if op.AllowInt8 || op.Slices > 0 || op.Levels != nil {
		kind += fmt.Sprintf("{%t %d %t}", op.AllowInt8, op.Slices, op.Levels != nil)
	}
	return fmt.Sprintf("%s %v %dx%sx%dx%d %s loads=%d", builtIn.Name(), p.A.Type, size(p.Batch), rows, size(p.N), size(p.K),
		kind, p.A.Load(ir.Axes(p.A.Shape)...).Cost())
}

// Prefer returns the launches of a saved choice for a problem, or else the built-in ones.
func (t *Tuner) Prefer(builtIn []device.Launch, uses ir.Uses) []device.Launch {
	if len(builtIn) == 0 || t.Level == 0 && t.Findings.Count(program.Tuning) == 0 {
		return builtIn
	}
	first := builtIn[0].(*dispatch.Launch)
	problem := problemOf(first)
	saved := t.savedChoice(problem)
	if problem != "" && saved.level < t.Level {
		first.Untuned = problem
		return builtIn
	}
	if !t.Lab.List.Has(saved.name) || saved.name == first.Name() && saved.variant == 0 {
		return builtIn
	}
	winner := t.Lab.List.Named(saved.name)
	plan, err := t.Lab.List.Plan(winner, first.Subject(), uses, saved.variant)
	if err != nil {
		return builtIn
	}
	return winner.Launches(plan, first.Subject(), []string{first.Name() + ": tuning found another kernel faster"})
}

// Tune searches for the products that enable_auto_tune hasn't seen, and then asks for another selection.
func (t *Tuner) Tune(ctx context.Context, launches []device.Launch) error {
	var waiting []*dispatch.Launch
	for _, l := range launches {
		if l := l.(*dispatch.Launch); l.Untuned != "" && !slices.ContainsFunc(waiting, func(other *dispatch.Launch) bool { return other.Untuned == l.Untuned }) {
			waiting = append(waiting, l)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	t.toTune.Add(int64(len(waiting)))
	for _, l := range waiting {
		err := t.Findings.Learn(program.Tuning, l.Untuned, func() bool { return t.savedChoice(l.Untuned).level >= t.Level }, func() (string, error) {
			best, err := t.search(ctx, isolated(l.Subject(), map[ir.Value]ir.Value{}), l.Name(), l.Untuned)
			return fmt.Sprintf(choiceFormat, best.name, best.variant, t.Level), err
		})
		if err != nil {
			return fmt.Errorf("tuning %v: %w", l.Subject(), err)
		}
		t.tuned.Add(1)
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
func (t *Tuner) choices(v ir.Value, builtIn string) []choice {
	list := []choice{{name: builtIn}}
	// A kernel that looks through its operands to their bytes can't be timed apart from them, so nothing can be seen to beat it.
	if _, err := t.Lab.List.Plan(t.Lab.List.Named(builtIn), v, ir.Uses{}, 0); err != nil {
		return list
	}
	for _, c := range t.Lab.List.All() {
		seen := map[string]bool{}
		for variant := range variantsAt[t.Level] {
			plan, err := t.Lab.List.Plan(c, v, ir.Uses{}, variant)
			source := plan.Source()
			if err != nil || seen[source] {
				break
			}
			seen[source] = true
			if c.Name != builtIn || variant > 0 {
				list = append(list, choice{name: c.Name, variant: variant})
			}
		}
	}
	return list
}

// search returns the fastest choice whose result agrees with the built-in one's.
func (t *Tuner) search(ctx context.Context, v ir.Value, builtIn, problem string) (choice, error) {
	choices := t.choices(v, builtIn)
	if len(choices) == 1 {
		return choices[0], nil
	}
	want, first, err := t.attempt(v, choices[0], 0)
	best, bestTime, toBeat := choices[0], first, time.Duration(clearWin*float64(first))
	for _, c := range choices[1:] {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			break
		}
		var got *tensor.Tensor
		var took time.Duration
		got, took, err = t.attempt(v, c, toBeat)
		if got == nil || want == nil {
			continue
		}
		if wrong := trial.Differences(got, want, trial.RoundsToHalf(v)); wrong != nil {
			t.Warn("tuning "+c.name, "tuning passes over variant %d of %s for %s, whose %v", c.variant, c.name, problem, wrong)
		} else if took < toBeat {
			best, bestTime, toBeat = c, took, took
		}
	}
	status.Logf(status.Info, "tuned %s among %d kernels: %s variant %d takes %v, and the built-in choice %v",
		problem, len(choices), best.name, best.variant, bestTime, first)
	return best, err
}

// attempt runs and times a choice, briefly if it is far slower than toBeat. There is no result if it can't run.
func (t *Tuner) attempt(v ir.Value, c choice, toBeat time.Duration) (*tensor.Tensor, time.Duration, error) {
	run, err := t.Lab.Start(trial.Setup{Favourite: c.name, Variant: c.variant}, v)
	defer run.Release()
	if run.Dropped(c.name) != nil || dispatch.UnfitIn(err) != nil || status.CodeOf(err) == status.OutOfMemory && t.Lost() == nil {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	results, err := run.Results()
	if err != nil {
		return nil, 0, err
	}
	took, err := run.Time(1)
	if err != nil || toBeat > 0 && took > 2*toBeat+timingSpan {
		return results[0], took, err
	}
	took, err = timeClosely(run, took)
	return results[0], took, err
}
