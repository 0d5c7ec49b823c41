package clbackend

import (
	"fmt"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const imagesPay = "images are faster"

// chooseStorage follows the options storage and bindless. Under storage=auto, a race overrules the quirk table.
func (b *Backend) chooseStorage(opts options.Options) error {
	dev, demanded := b.capabilities, opts.Storage == "image"
	if opts.Bindless && (opts.Storage == "buffer" || dev.ImageWidth == 0) {
		b.warnOnce("bindless", "bindless=1 has no effect, since tensors are in buffers")
	}
	switch {
	case demanded && dev.ImageWidth == 0:
		return status.Errorf(status.NotImplemented, "storage=image needs images, which %s lacks; use storage=auto", b.Name())
	case opts.Storage == "buffer" || dev.ImageWidth == 0:
		return nil
	}
	asked, raced := demanded || opts.Bindless, b.findings.Get(program.Speeds, imagesPay)
	// On the devices that the project tests, whole models have been timed, which says more than a race.
	races := !asked && raced == "" && b.tuning > 0 && !dev.Tested
	if !asked && !races && (raced == "false" || raced == "" && !dev.PrefersImages) {
		return nil
	}
	if fault := b.startImages(opts.Bindless); fault != nil {
		if demanded || b.context.Lost() != nil {
			return fmt.Errorf("images don't work on %s; use storage=buffer: %w", b.Name(), fault)
		}
		b.warnOnce("images", "tensors stay in buffers, since images don't work: %v", fault)
		return nil
	}
	if !races {
		return nil
	}
	raced, err := b.findings.Find(program.Speeds, imagesPay, b.raceStorage)
	b.capabilities.UseImages = raced == "true"
	return err
}

// startImages turns on the best kind of images that works, or else says why none does.
func (b *Backend) startImages(bindless bool) error {
	shared := b.capabilities.ImagesShareSlabs
	if b.setImages(true, shared, bindless); bindless {
		fault := b.probeImages()
		if fault == nil {
			return nil
		}
		b.warnOnce("bindless", "bindless=1 uses ordinary images, since its probe failed: %v", fault)
		b.setImages(true, shared, false)
	}
	if b.capabilities.Tested {
		return nil
	}
	fault := b.probeImages()
	if fault != nil && shared {
		b.warnOnce("shared images", "images get memory of their own, since those over a buffer don't work: %v", fault)
		b.setImages(true, false, false)
		fault = b.probeImages()
	}
	if fault != nil {
		b.setImages(false, false, false)
	}
	return fault
}

// probeImages passes known pixels through several rows of images. One launch reads three images and writes a fourth.
// It also reads buffers that lie in the same slabs, as real kernels do.
func (b *Backend) probeImages() (err error) {
	defer status.Catch(&err)
	key := [3]any{b.context.Device, "images", b.capabilities}
	if _, before := passedProbes.Load(key); before {
		return nil
	}
	if b.capabilities.Bindless { // A driver without them would reject the compiler's options, which says less.
		image, err := b.context.NewImage(cl.Image{Channel: cl.FloatChannel, Width: 1, Height: 1, Bindless: true})
		if err != nil {
			return err
		}
		image.Release()
	}
	data := func(t tensor.DType) ir.Value {
		return ir.Constant(madeUp(t, 5, 4*mem.UsualWidth-4)).Cast(tensor.Float32)
	}
	x, y := data(tensor.Float32).Mul(2), data(tensor.Float16)
	// Integers are never images.
	given := ir.Constant(madeUp(tensor.Int8, x.Shape.Fix()...))
	computed := given.Flip(1).Cast(tensor.Int32).WithOp(ir.MapOp{Stored: true})
	sum := ir.Zip(tensor.Float32, func(e ...ir.Expr) ir.Expr {
		return e[0].Mul(e[1]).Add(e[2].Cast(tensor.Float32)).Add(e[3].Cast(tensor.Float32)).Add(e[4].Cast(tensor.Float32))
	}, x, y.Flip(0), ir.Constant(madeUp(tensor.Uint8, x.Shape.Fix()...)), given, computed).Flip(1)
	t, err := b.favouring("generic/map").try(sum)
	defer t.release()
	if err != nil {
		return err
	}
	got, err := t.results()
	if err != nil {
		return err
	}
	want, err := interp.Evaluate(sum)
	if err == nil {
		err = differences(got[0], want, false)
	}
	if err == nil {
		passedProbes.Store(key, true)
	}
	return err
}

// raceStorage times a few layers of a typical convolutional network both ways.
func (b *Backend) raceStorage() (string, error) {
	const positions, channels, layers, replays = 56 * 56, 96, 4, 4
	v := ir.Constant(madeUp(tensor.Float32, positions, channels)).Mul(0.5)
	for range layers {
		v = ir.MatMul(v, ir.Constant(madeUp(tensor.Float32, channels, channels)))
	}
	var times [2]float64
	for i, images := range []bool{false, true} {
		other := b.favouring("generic/map")
		other.capabilities.UseImages = images
		t, err := other.try(v.Mul(0.5))
		if err == nil {
			took, failure := t.fastest(replays, timingRounds)
			times[i], err = took.Seconds(), failure
		}
		if t.release(); err != nil {
			return "", err
		}
	}
	status.Logf(status.Info, "a sample takes %.3g s with buffers and %.3g s with images", times[0], times[1])
	// One sample must win by this much to change every model's storage.
	const margin = 0.85
	if b.capabilities.PrefersImages {
		return fmt.Sprint(times[0] > margin*times[1]), nil
	}
	return fmt.Sprint(times[1] < margin*times[0]), nil
}
