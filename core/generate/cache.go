package generate

import (
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/session"
)

// A cache is the memory of the pages: for each layer's keys and for its values, a pool [pages, heads, tokens, size].
// The slots of recurrent state are another, whose pages have one token.
type cache struct {
	infos []cacheInfo
	pools []*device.Value
	pages int
	// The first grown pools already have memory for target pages.
	target, grown int
}

func (c *cache) pageBytes() (bytes int) {
	for _, info := range c.infos {
		bytes += info.dtype.Bytes(info.heads * info.tokens * info.size)
	}
	return bytes
}

func (c *cache) bytes() int { return c.pages * c.pageBytes() }

// mostPages returns how many pages a pool can have, if no buffer may be larger than maxAlloc.
func (c *cache) mostPages(maxAlloc int) int {
	most := math.MaxInt32
	for _, info := range c.infos {
		elements := info.heads * info.tokens * info.size
		most = min(most, math.MaxInt32/elements, maxAlloc/info.dtype.Bytes(elements))
	}
	return most
}

// grow does one of so many shares of the work that is left to reach target pages, and keeps what they hold. Their
// number is a size like any other, so it compiles nothing. After a failure the cache must be released.
func (c *cache) grow(s *session.Session, worker *session.Worker, shares int) error {
	c.pools = append(c.pools, make([]*device.Value, len(c.infos)-len(c.pools))...)
	for end := min(c.grown+(len(c.infos)-c.grown+shares-1)/shares, len(c.infos)); c.grown < end; c.grown++ {
		i, info := c.grown, c.infos[c.grown]
		pool, err := s.Allocate(info.dtype, []int{c.target, info.heads, info.tokens, info.size})
		if err != nil {
			return err
		}
		pool.Shape[0] = c.pages
		old := c.pools[i]
		c.pools[i] = pool
		if old == nil {
			continue
		}
		err = worker.Queue.Copy(pool.Region, old.Region, old.Bytes())
		old.Release()
		if err != nil {
			return err
		}
	}
	if c.grown == len(c.infos) {
		c.pages, c.grown = c.target, 0
		for _, pool := range c.pools {
			pool.Shape[0] = c.pages
		}
	}
	return nil
}

func (c *cache) release() {
	for _, pool := range slices.DeleteFunc(c.pools, func(pool *device.Value) bool { return pool == nil }) {
		pool.Release()
	}
	*c = cache{infos: c.infos}
}
