package cl

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/status"
)

// Program is a set of built kernels.
type Program struct {
	object
	device *Device
}

// BuildSource compiles OpenCL C. The error of a failed build holds the compiler's log.
func (c *Context) BuildSource(source, options string) (*Program, error) {
	defer guardUntil(&c.Device.platform.builtSource)()
	text := cString(source)
	created, err := c.create(createProgramWithSource, c.handle, 1, uintptr(unsafe.Pointer(&text)), 0)
	if err != nil {
		return nil, err
	}
	program, err := c.build(created, options)
	if err == nil {
		c.Device.platform.builtSource.Store(true)
	}
	return program, err
}

// BuildBinary loads what Program.Binary returned. Check a stored binary first: a truncated one crashes PoCL.
func (c *Context) BuildBinary(binary []byte, options string) (*Program, error) {
	if len(binary) == 0 {
		return nil, status.Errorf(status.InvalidArgument, "%v: the binary is empty", createProgramWithBinary)
	}
	defer guardUntil(&c.Device.platform.builtBinary)()
	// NVIDIA's binaries are text, so a NUL follows in case a driver reads one as a string.
	device, size, data := c.Device.handle, uintptr(len(binary)), &append(binary[:len(binary):len(binary)], 0)[0]
	created, err := c.create(createProgramWithBinary, c.handle, 1, uintptr(unsafe.Pointer(&device)),
		uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&data)), 0)
	if err != nil {
		return nil, err
	}
	program, err := c.build(created, options)
	if err == nil {
		c.Device.platform.builtBinary.Store(true)
	}
	return program, err
}

func (c *Context) build(created object, options string) (*Program, error) {
	program, device := &Program{created, c.Device}, c.Device.handle
	err := program.call(buildProgram, 1, uintptr(unsafe.Pointer(&device)), uintptr(unsafe.Pointer(cString(options))), 0, 0)
	if err != nil {
		defer program.Release()
		return nil, fmt.Errorf("on %s, %w; the compiler's log:\n%s", c.Device.Name, err, program.Log())
	}
	return program, nil
}

// Log returns what the compiler said, or why that can't be had.
func (p *Program) Log() string {
	const programBuildLog = 0x1183
	log, err := queryText(p.object, getProgramBuildInfo, p.device.handle, programBuildLog)
	if err != nil {
		return err.Error()
	}
	return log
}

// Binary returns the program in the driver's own form.
func (p *Program) Binary() ([]byte, error) {
	// An adopted context may have other devices, and each query has an entry for every one.
	const programDevices, programBinarySizes, programBinaries, mostDevices = 0x1163, 0x1165, 0x1166, 64
	devices, err := query[[mostDevices]uintptr](p.object, getProgramInfo, programDevices)
	if err != nil {
		return nil, err
	}
	sizes, err := query[[mostDevices]uintptr](p.object, getProgramInfo, programBinarySizes)
	if err != nil {
		return nil, err
	}
	index := slices.Index(devices[:], p.device.handle)
	if index < 0 || sizes[index] == 0 {
		return nil, status.Errorf(status.DeviceError, "%v: the driver of %s gives no binaries", getProgramInfo, p.device.Name)
	}
	binary := make([]byte, sizes[index])
	var destinations [mostDevices]*byte
	destinations[index] = &binary[0]
	if _, err := p.info(getProgramInfo, unsafe.Pointer(&destinations), unsafe.Sizeof(destinations), programBinaries); err != nil {
		return nil, err
	}
	return binary, nil
}

// Release drops the program. Its kernels stay usable.
func (p *Program) Release() { p.release(releaseProgram) }

// Kernel is one of a program's functions, with its own arguments.
type Kernel struct {
	object
	name   string
	device *Device
	// buffers has the handle of each argument that is a memory object, and 0 for the others.
	buffers []uintptr
}

// NewKernel returns a kernel with no argument set.
func (p *Program) NewKernel(name string) (*Kernel, error) {
	created, err := p.create(createKernel, p.handle, uintptr(unsafe.Pointer(cString(name))))
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", name, err)
	}
	return &Kernel{object: created, name: name, device: p.device}, nil
}

// SetBuffer sets argument i to a buffer, or to NULL if b is nil.
func (k *Kernel) SetBuffer(i int, b *Buffer) error {
	var handle uintptr
	if b != nil {
		handle = b.handle
		if handle == 0 {
			return b.unavailable(setKernelArg)
		}
	}
	if err := k.set(i, uint64(handle), unsafe.Sizeof(handle)); err != nil {
		return err
	}
	for len(k.buffers) <= i {
		k.buffers = append(k.buffers, 0)
	}
	k.buffers[i] = handle
	return nil
}

// SetUint64 sets argument i, a ulong or a long.
func (k *Kernel) SetUint64(i int, value uint64) error { return k.set(i, value, 8) }

// SetInt32 sets argument i, an int or a uint.
func (k *Kernel) SetInt32(i int, value int32) error { return k.set(i, uint64(value), 4) }

func (k *Kernel) set(i int, value uint64, size uintptr) error {
	if err := k.setArgument(i, value, size); err != nil {
		return fmt.Errorf("argument %d of kernel %s: %w", i, k.name, err)
	}
	return nil
}

// MaxWorkGroup returns the kernel's own limit, which can be below the device's.
func (k *Kernel) MaxWorkGroup() (int, error) {
	const kernelWorkGroupSize = 0x11B0
	size, err := query[uintptr](k.object, getKernelWorkGroupInfo, k.device.handle, kernelWorkGroupSize)
	return int(size), err
}

// LocalMem returns the bytes of local memory that a work-group takes.
func (k *Kernel) LocalMem() (int, error) {
	const kernelLocalMemSize = 0x11B2
	size, err := query[uint64](k.object, getKernelWorkGroupInfo, k.device.handle, kernelLocalMemSize)
	return int(size), err
}

// Release drops the kernel. Queued launches still run.
func (k *Kernel) Release() { k.release(releaseKernel) }
