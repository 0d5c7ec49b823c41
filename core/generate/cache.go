package generate

import (
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/session"
)

// A cache is every layer's keys and values, each [batch, heads, capacity, size].
type cache struct {
	values          []*session.Value
	batch, capacity int
}

// A capacity is a multiple of this, which keeps every head aligned.
const capacityUnit = device.Alignment

func (c *cache) release() {
	release(c.values...)
	*c = cache{}
}

// reserve makes room for length tokens in each of batch rows, and keeps the first kept. Capacity is a size like any
// other, so growing compiles nothing.
func (g *Generator) reserve(batch, length, kept int) error {
	old := g.cache
	if old.batch == batch && old.capacity >= length {
		return nil
	}
	if old.batch == batch {
		length = max(length, min(2*old.capacity, g.context))
	}
	if kept == 0 {
		old.release()
	}
	g.cache = cache{batch: batch, capacity: plan.Align(length, capacityUnit)}
	defer old.release()
	for i, info := range g.model.caches {
		v, err := g.session.Allocate(info.dtype, []int{batch, info.heads, g.cache.capacity, info.size})
		if err == nil {
			g.cache.values = append(g.cache.values, v)
			// Masked rows are still multiplied, by 0, so they mustn't hold NaN.
			err = g.lane.Queue.Zero(v.Region, v.Bytes())
		}
		for head := 0; head < batch*info.heads && kept > 0 && err == nil; head++ {
			err = g.lane.Queue.Copy(v.Part(head, batch*info.heads), old.values[i].Part(head, batch*info.heads), info.dtype.Bytes(kept*info.size))
		}
		if err != nil {
			g.cache.release()
			return err
		}
	}
	return nil
}

// row returns the cache of one row of the batch.
func (c *cache) row(i int) []*session.Value {
	rows := make([]*session.Value, len(c.values))
	for j, v := range c.values {
		one := *v
		one.Shape, one.Region = append([]int{1}, v.Shape[1:]...), v.Part(i, c.batch)
		rows[j] = &one
	}
	return rows
}
