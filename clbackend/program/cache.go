// Package program builds OpenCL programs, and keeps their binaries on disk for the next process.
package program

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/status"
)

// Edit changes a program's binary between compiling and loading.
type Edit struct {
	// Key stands for Apply in the cache, so it must change whenever Apply's result would.
	Key   string
	Apply func(binary []byte) ([]byte, error)
}

// ErrEdit says that the compiler's output isn't what an Edit expects.
var ErrEdit = errors.New("editing a program's binary")

// Cache builds programs for one context. It is safe for concurrent use, and processes may share its folder.
type Cache struct {
	// Bundle, if set before the first Build, is tried before the disk.
	Bundle  *Bundle
	context *cl.Context
	// disk is nil when nothing is kept.
	disk  *store
	built atomic.Int64
}

// NewCache keeps binaries under dir, or nowhere if that is empty. A folder that can't be used costs a warning.
func NewCache(context *cl.Context, dir string) *Cache {
	cache := &Cache{context: context}
	if dir != "" {
		var err error
		if cache.disk, err = openStore(dir); err != nil {
			warn(dir, err)
		}
	}
	return cache
}

// Uncounted returns the same cache with a count of its own.
func (c *Cache) Uncounted() *Cache { return &Cache{Bundle: c.Bundle, context: c.context, disk: c.disk} }

// Built returns how many programs have been compiled from source.
func (c *Cache) Built() int { return int(c.built.Load()) }

// Build returns a program that the caller releases. The edit may be nil.
func (c *Cache) Build(source, options string, edit *Edit) (*cl.Program, error) {
	key := keyOf(c.context.Device, source, options, edit)
	if program := c.load(key, options); program != nil {
		return program, nil
	}
	program, err := c.context.BuildSource(source, options)
	if err != nil {
		return nil, err
	}
	c.built.Add(1)
	if edit != nil {
		defer program.Release()
		return c.buildEdited(key, program, options, edit)
	}
	if c.disk != nil || c.Bundle.wants() {
		if binary, err := program.Binary(); err != nil {
			warn(c.context.Device.Name, err)
		} else {
			c.save(key, binary)
		}
	}
	return program, nil
}

func (c *Cache) buildEdited(key digest, original *cl.Program, options string, edit *Edit) (*cl.Program, error) {
	binary, err := original.Binary()
	if err != nil {
		return nil, err
	}
	if binary, err = edit.Apply(binary); err != nil {
		return nil, fmt.Errorf("%w (%s): %w", ErrEdit, edit.Key, err)
	}
	program, err := c.context.BuildBinary(binary, options)
	if err != nil {
		return nil, fmt.Errorf("loading an edited binary (%s): %w", edit.Key, err)
	}
	c.save(key, binary)
	return program, nil
}

func (c *Cache) save(key digest, binary []byte) {
	c.Bundle.save(key, binary)
	if c.disk != nil {
		c.disk.save(key, binary)
	}
}

// load returns nil when the program has to be compiled.
func (c *Cache) load(key digest, options string) *cl.Program {
	binary := c.Bundle.load(key)
	if binary == nil && c.disk != nil {
		binary = c.disk.load(key)
	}
	if binary == nil {
		return nil
	}
	program, err := c.context.BuildBinary(binary, options)
	if err != nil {
		status.Logf(status.Info, "rebuilding a cached program that the driver refused: %v", err)
		return nil
	}
	c.Bundle.save(key, binary)
	return program
}

func keyOf(device *cl.Device, source, options string, edit *Edit) digest {
	parts := []string{format, device.Platform, device.Vendor, device.Name, device.Version, device.Driver, options, source}
	if edit != nil {
		parts = append(parts, edit.Key)
	}
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return digest(hash.Sum(nil))
}
