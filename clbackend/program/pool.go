package program

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/status"
)

const (
	mostCompilers = 12
	// A compiler's context takes some hundreds of megabytes, so a device gets one for each share of its memory.
	memoryShare = 4 << 30
	// A compiler that has been idle for this long gives its memory back.
	linger = 5 * time.Second
)

// A pool is the compilers of one device, which every session in the process shares. They start when there is work for
// them, and each takes the next program once it is ready.
type pool struct {
	device *cl.Device
	jobs   chan func(*compiler)

	lock sync.Mutex
	// wanted counts the programs that are waiting or being built.
	running, wanted int
	// broken is closed, and replaced, when a compiler fails to start and there is no other. It stays closed if none ever has.
	broken     chan struct{}
	everWorked bool
}

var pools sync.Map

func poolOf(device *cl.Device) *pool {
	p, _ := pools.LoadOrStore(device, &pool{device: device, jobs: make(chan func(*compiler)), broken: make(chan struct{})})
	return p.(*pool)
}

// usualCompilers is how many a device gets unless the user says.
func usualCompilers(device *cl.Device) int {
	return max(min(mostCompilers, runtime.GOMAXPROCS(0), device.GlobalMem/memoryShare), 1)
}

// want changes the number of programs that need a compiler, and starts as many as that takes, up to limit.
func (p *pool) want(more, limit int) (broken <-chan struct{}) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.wanted += more
	select {
	case <-p.broken:
	default:
		for ; p.running < min(p.wanted, limit); p.running++ {
			go p.serve()
		}
	}
	return p.broken
}

// run returns once a compiler has done a job.
func (p *pool) run(ctx context.Context, limit int, job func(*compiler) error) error {
	broken, done := p.want(1, limit), make(chan error, 1)
	defer p.want(-1, 0)
	select {
	case p.jobs <- func(c *compiler) { done <- attempt(func() error { return job(c) }) }:
		return <-done
	case <-broken:
		return errInPlace
	case <-ctx.Done():
		return cancelled(ctx)
	}
}

func attempt(work func() error) (err error) {
	defer status.Catch(&err)
	return work()
}

// serve keeps one compiler going for as long as it is needed, and replaces it when it dies.
func (p *pool) serve() {
	for needed := true; needed; {
		c, err := startCompiler(p.device)
		p.noteStart(err)
		if err != nil {
			return
		}
		for idle := false; !idle && c.alive(); {
			select {
			case job := <-p.jobs:
				job(c)
			case <-c.ended:
			case <-time.After(linger):
				idle = true
			}
		}
		c.stop()
		p.lock.Lock()
		needed = p.wanted >= p.running
		if !needed {
			p.running--
		}
		p.lock.Unlock()
	}
}

func (p *pool) noteStart(err error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if err == nil {
		p.everWorked = true
		return
	}
	p.running--
	if p.running > 0 {
		status.Logf(status.Debug, "a compiler's process didn't start: %v", err)
		return
	}
	status.Logf(status.Info, "programs for %s are built in this process, one at a time, because no other can be started: %v", p.device.Name, err)
	close(p.broken)
	if p.everWorked {
		p.broken = make(chan struct{})
	}
}

// Compilers says how programs are built.
type Compilers struct {
	// Most bounds the processes. With 0 the host builds, and a negative number suits the machine.
	Most int
	// Seconds is how long a build may take before it counts as hung.
	Seconds int
}

// compileApart returns a binary from a compiler's process. It doesn't try again what has crashed or hung one.
func (c *Cache) compileApart(ctx context.Context, key digest, r recipe) (binary []byte, err error) {
	if c.compilers.Most == 0 {
		return nil, errInPlace
	}
	name, device := fmt.Sprintf("%.12x within %d s", key, c.compilers.Seconds), c.context.Device
	if fate := c.findings.Get(Crashes, name); fate != "" {
		return nil, status.Errorf(status.DeviceError, "%w on an earlier attempt%s", ErrCompiler, fate)
	}
	c.compiling.Add(1)
	defer c.compiling.Add(-1)
	const tries = 2
	for range tries {
		err = poolOf(device).run(ctx, c.compilers.Most, func(process *compiler) (err error) {
			binary, err = process.build(ctx, c.compilers.Seconds, device, r)
			return err
		})
		if !errors.Is(err, errKilled) {
			break
		}
	}
	if errors.Is(err, ErrCompiler) {
		c.findings.Set(Crashes, name, err.Error()[len(ErrCompiler.Error()):])
	}
	return binary, err
}

// Expect starts a GPU's compilers if nothing has been built for it yet, since they take about a second to be ready.
func (c *Cache) Expect() {
	device := c.context.Device
	if device.Type != "gpu" || c.disk == nil {
		return
	}
	if programs, err := os.ReadDir(c.disk.dir); err == nil && len(programs) == 0 {
		poolOf(device).want(c.compilers.Most, c.compilers.Most)
		poolOf(device).want(-c.compilers.Most, 0)
	}
}
