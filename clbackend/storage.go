package clbackend

import (
	"fmt"

	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/clbackend/tune"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/status"
)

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
	asked, raced := demanded || opts.Bindless, b.findings.Get(program.Speeds, tune.ImagesKey)
	// On the devices that the project tests, whole models have been timed, which says more than a race.
	races := !asked && raced == "" && b.tuner.Level > 0 && !dev.Tested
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
	pay, err := b.tuner.ImagesPay()
	b.capabilities.UseImages = pay
	return err
}

// startImages turns on the best kind of images that works, or else says why none does.
func (b *Backend) startImages(bindless bool) error {
	shared := b.capabilities.ImagesShareSlabs
	b.setImages(true, shared, bindless)
	if bindless {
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

// setImages must come before anything is selected or allocated.
func (b *Backend) setImages(use, shared, bindless bool) {
	dev := &b.capabilities
	dev.UseImages, dev.ImagesShareSlabs, dev.Bindless = use, shared, bindless
	b.allocator.Images = mem.Images{Width: dev.ImageWidth, Height: dev.ImageHeight, Length: dev.ImageLength, Shared: shared, Bindless: bindless}
}
