package session

import (
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A pool lends memory to the values that pass between segments. A worker's work runs in order, so a block can be lent
// again while the launches that last read it are still queued.
type pool struct {
	device device.Device
	taken  []device.Buffer
	// free holds blocks by size that this run has used, and idle those that only the run before it did.
	free, idle map[int][]device.Buffer
}

func (p *pool) take(t tensor.DType, shape []int) (*device.Value, error) {
	v := &device.Value{Tensor: tensor.Tensor{Type: t, Shape: shape}}
	size := max(min(plan.Bucket(max(v.Bytes(), 1)), p.device.MaxAlloc()), v.Bytes())
	for _, blocks := range []map[int][]device.Buffer{p.free, p.idle} {
		if last := len(blocks[size]) - 1; last >= 0 && !v.OnDevice() {
			v.Region.Buffer, blocks[size] = blocks[size][last], blocks[size][:last]
		}
	}
	if !v.OnDevice() {
		block, err := p.device.Alloc(size)
		if err != nil {
			return nil, err
		}
		v.Region.Buffer = block
	}
	p.taken = append(p.taken, v.Region.Buffer)
	return v, nil
}

// sweep takes back the blocks from number first on that no live tensor is in.
func (p *pool) sweep(first int, live []*tensor.Tensor) {
	if len(p.taken) == first {
		return
	}
	needed := map[device.Buffer]bool{}
	for _, t := range live {
		for _, part := range append([]*tensor.Tensor{t}, t.Items...) {
			if region, remote := part.Remote.(device.Region); remote {
				needed[region.Buffer] = true
			}
		}
	}
	if p.free == nil {
		p.free = map[int][]device.Buffer{}
	}
	kept := p.taken[:first]
	for _, block := range p.taken[first:] {
		if needed[block] {
			kept = append(kept, block)
		} else {
			p.free[block.Size()] = append(p.free[block.Size()], block)
		}
	}
	p.taken = kept
}

// recycle ends a run. What it didn't use is freed, so the pool never holds more than two runs need.
func (p *pool) recycle() {
	if len(p.taken) == 0 && p.free == nil {
		return
	}
	p.sweep(0, nil)
	releaseBlocks(p.idle)
	p.free, p.idle = nil, p.free
}

func (p *pool) release() {
	p.recycle()
	releaseBlocks(p.idle)
	p.idle = nil
}

func releaseBlocks(bySize map[int][]device.Buffer) {
	for _, blocks := range bySize {
		for _, block := range blocks {
			block.Release()
		}
	}
}
