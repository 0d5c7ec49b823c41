// Package program builds OpenCL programs in other processes, and keeps their binaries on disk for the next process.
package program

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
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

func (e *Edit) apply(binary []byte) ([]byte, error) {
	edited, err := e.Apply(binary)
	if err != nil {
		return nil, fmt.Errorf("%w (%s): %w", ErrEdit, e.Key, err)
	}
	return edited, nil
}

// Cache builds programs for one context. It is safe for concurrent use, and processes may share its folder.
type Cache struct {
	// Bundle, if set before the first Build, is tried before the disk.
	Bundle    *Bundle
	context   *cl.Context
	compilers Compilers
	findings  *Findings
	// disk is nil when nothing is kept.
	disk             *store
	built, compiling atomic.Int64
	// driver is held while this process builds or loads a program, since not every driver can take several at once.
	driver *sync.Mutex
}

// NewCache keeps binaries under dir, or nowhere if that is empty. A folder that can't be used costs a warning.
func NewCache(context *cl.Context, dir string, compilers Compilers) *Cache {
	if compilers.Most < 0 {
		compilers.Most = usualCompilers(context.Device)
	}
	cache := &Cache{context: context, compilers: compilers, findings: FindingsOf(context.Device, dir), driver: new(sync.Mutex)}
	if dir != "" {
		var err error
		if cache.disk, err = openStore(dir); err != nil {
			warn(dir, err)
		}
	}
	return cache
}

// Uncounted returns the same cache with a count of its own.
func (c *Cache) Uncounted() *Cache {
	return &Cache{Bundle: c.Bundle, context: c.context, compilers: c.compilers, findings: c.findings, disk: c.disk, driver: c.driver}
}

// InPlace returns the same cache, building in this process and with a count of its own.
func (c *Cache) InPlace() *Cache {
	own := c.Uncounted()
	own.compilers.Most = 0
	return own
}

// Built returns how many programs have been compiled from source.
func (c *Cache) Built() int { return int(c.built.Load()) }

// Compiling returns how many programs have been sent to other processes, and how many of those there may be.
func (c *Cache) Compiling() (programs, compilers int) {
	return int(c.compiling.Load()), c.compilers.Most
}

// Build returns a program that the caller releases. The edit may be nil. Calls from several goroutines compile side by side.
func (c *Cache) Build(ctx context.Context, source, options string, edit *Edit) (*cl.Program, error) {
	key, r := keyOf(c.context.Device, source, options, edit), recipe{source, options, edit}
	if program := c.load(key, options); program != nil {
		return program, nil
	}
	binary, err := c.compileApart(ctx, key, r)
	if errors.Is(err, errInPlace) {
		return c.buildInPlace(ctx, key, r)
	} else if err != nil {
		return nil, err
	}
	program, err := c.loadBinary(binary, options)
	if err != nil {
		status.Logf(status.Info, "building in this process a program whose binary the driver refused: %v", err)
		return c.buildInPlace(ctx, key, r)
	}
	c.built.Add(1)
	c.save(key, binary)
	return program, nil
}

func (c *Cache) loadBinary(binary []byte, options string) (*cl.Program, error) {
	c.driver.Lock()
	defer c.driver.Unlock()
	return c.context.BuildBinary(binary, options)
}

func (c *Cache) buildInPlace(ctx context.Context, key digest, r recipe) (*cl.Program, error) {
	c.driver.Lock()
	defer c.driver.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, cancelled(ctx)
	}
	program, err := c.context.BuildSource(r.source, r.options)
	if err != nil {
		return nil, err
	}
	c.built.Add(1)
	if r.edit != nil {
		defer program.Release()
		return c.buildEdited(key, program, r.options, r.edit)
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

func cancelled(ctx context.Context) error {
	return status.Errorf(status.Cancelled, "the compilation was cancelled: %w", ctx.Err())
}

func (c *Cache) buildEdited(key digest, original *cl.Program, options string, edit *Edit) (*cl.Program, error) {
	binary, err := original.Binary()
	if err == nil {
		binary, err = edit.apply(binary)
	}
	if err != nil {
		return nil, err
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
	program, err := c.loadBinary(binary, options)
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
