package program

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/status"
)

// ErrCompiler says that the driver's compiler crashed or hung on a program.
var ErrCompiler = errors.New("the driver's compiler failed")

var (
	errKilled = errors.New("it was killed")
	// crashes matches the ends that are a process's own doing.
	crashes = regexp.MustCompile(`^exit status|^signal: (segmentation|abort|illegal|bus|floating|trace)`)
)

const startSeconds = 60

// A compiler is a process that builds programs for one device, one at a time. compiler_linux.c is its other end.
type compiler struct {
	command           *exec.Cmd
	requests, answers *os.File
	// unread is the other end of requests. While it is open, a write can't raise SIGPIPE in the host.
	unread *os.File
	// said is the beginning of its output, and may be read once it has ended.
	said  beginning
	ended chan struct{}
}

type beginning []byte

func (b *beginning) Write(text []byte) (int, error) {
	const kept = 1000
	*b = append(*b, text[:min(len(text), kept-len(*b))]...)
	return len(text), nil
}

func startCompiler(device *cl.Device) (*compiler, error) {
	address, entry := device.Locate()
	command, library, err := compilerCommand(address)
	if err != nil {
		return nil, err
	}
	c := &compiler{command: command, ended: make(chan struct{})}
	if err := c.launch(); err != nil {
		return nil, err
	}
	uuid, _ := hex.DecodeString(strings.ReplaceAll(device.UUID, "-", ""))
	code, reason, err := c.ask(context.Background(), startSeconds, library, entry, device.Name, device.Driver, string(uuid))
	if err == nil && code != 0 {
		c.stop()
		err = errors.New(string(reason))
	}
	return c, err
}

func (c *compiler) launch() (err error) {
	var written *os.File
	if c.unread, c.requests, err = os.Pipe(); err == nil {
		c.answers, written, err = os.Pipe()
	}
	defer written.Close()
	if err == nil {
		c.command.ExtraFiles = []*os.File{c.unread, written}
		c.command.Stdout, c.command.Stderr, c.command.WaitDelay = &c.said, &c.said, time.Second
		err = c.command.Start()
	}
	if err != nil {
		c.closePipes()
		return err
	}
	go func() {
		defer close(c.ended)
		_ = c.command.Wait() // ProcessState says how it ended.
	}()
	return nil
}

func (c *compiler) closePipes() {
	_ = errors.Join(c.requests.Close(), c.unread.Close(), c.answers.Close()) // Nothing in them is wanted.
}

// stop may be called again.
func (c *compiler) stop() {
	c.closePipes()
	_ = c.command.Process.Kill() // It may have ended.
	<-c.ended
}

func (c *compiler) alive() bool {
	select {
	case <-c.ended:
		return false
	default:
		return true
	}
}

// ask sends a request, and returns an OpenCL status and its data. After an error the process is gone.
func (c *compiler) ask(ctx context.Context, seconds int, parts ...string) (code int32, data []byte, _ error) {
	var request []byte
	for _, part := range parts {
		request = append(binary.NativeEndian.AppendUint64(request, uint64(len(part))), part...)
	}
	go func() { _, _ = c.requests.Write(request) }() // If this fails there is no answer.
	var header struct {
		Code int32
		Size uint64
	}
	var body []byte
	answered := make(chan error, 1)
	go func() {
		err := binary.Read(c.answers, binary.NativeEndian, &header)
		if err == nil {
			body = make([]byte, min(header.Size, maxBytes))
			_, err = io.ReadFull(c.answers, body)
		}
		answered <- err
	}()
	// Ticks are counted, so that time for which the host was stopped isn't.
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for range seconds {
		select {
		case err := <-answered:
			if err != nil {
				return 0, nil, c.obituary()
			}
			return header.Code, body, nil
		case <-ctx.Done():
			c.stop()
			return 0, nil, cancelled(ctx)
		case <-ticker.C:
		}
	}
	c.stop()
	return 0, nil, status.Errorf(status.DeviceError, "%w: it hung, or needs more than the compile_timeout of %d s", ErrCompiler, seconds)
}

// obituary says why a process has closed its pipe.
func (c *compiler) obituary() error {
	c.stop()
	end := "it has ended" // A host that reaps every child leaves no state.
	if state := c.command.ProcessState; state != nil {
		end = state.String()
		if !crashes.MatchString(end) {
			return status.Errorf(status.DeviceError, "the compiler's process ended: %w (%s), perhaps for lack of memory", errKilled, end)
		}
	}
	return status.Errorf(status.DeviceError, "%w: it crashed (%s)%s", ErrCompiler, end, strings.TrimRight("\n"+string(c.said), "\n"))
}

// errInPlace says that the host has to build a program itself.
var errInPlace = errors.New("no compiler's process can build it")

// A recipe is what a program is made from.
type recipe struct {
	source, options string
	edit            *Edit
}

// build returns a program's binary. It loads that too, since some drivers compile again as they load: a crash then
// happens here, and the host finds the result in the driver's own cache.
func (c *compiler) build(ctx context.Context, seconds int, device *cl.Device, r recipe) ([]byte, error) {
	code, data, err := c.ask(ctx, seconds, "source", r.options, r.source)
	if err != nil {
		return nil, err
	}
	if refusal := device.BuildFailure(code, string(data)); cl.Rejected(refusal) {
		return nil, refusal
	} else if refusal != nil || len(data) == 0 {
		return nil, fmt.Errorf("%w: it gave status %d and no binary", errInPlace, code)
	}
	if r.edit != nil {
		if data, err = r.edit.apply(data); err != nil {
			return nil, err
		}
	}
	_, _, err = c.ask(ctx, seconds, "binary", r.options, string(data)) // The host reports a refusal, when it loads.
	return data, err
}
