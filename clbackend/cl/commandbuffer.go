package cl

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"
)

const commandBufferExtension = "cl_khr_command_buffer"

type commandBufferSupport struct {
	usable bool
	// pipelined says that a command buffer may be queued while it is still pending, if it is made with flags.
	pipelined bool
	flags     uintptr
}

// describeCommandBuffers leaves them unusable if a query fails, since a launch list does the same job.
func (d *Device) describeCommandBuffers() {
	const capabilitiesName, requiredQueueName, canRunSimultaneously, simultaneousUse = 0x12A9, 0x12AA, 1 << 2, 1 << 0
	// From 0.9.8 an in-order queue needs no flag for that, and the flag belongs to another extension.
	const alwaysPipelined = 9<<12 | 8
	if !d.Has(commandBufferExtension) {
		return
	}
	p := &properties{object: d.object}
	capabilities, required, revision := p.ulong(capabilitiesName), p.ulong(requiredQueueName), d.revisionOf(commandBufferExtension)
	if p.err != nil || required != 0 {
		return
	}
	d.CommandBuffers = fmt.Sprintf("%d.%d.%d", revision>>22, revision>>12&0x3FF, revision&0xFFF)
	d.commandBuffers = commandBufferSupport{usable: true, pipelined: revision >= alwaysPipelined}
	if revision != 0 && revision < alwaysPipelined && capabilities&canRunSimultaneously != 0 {
		d.commandBuffers.pipelined, d.commandBuffers.flags = true, simultaneousUse
	}
}

// revisionOf returns an extension's packed version, or 0 from a driver before OpenCL 3.0, which can't say.
func (d *Device) revisionOf(extension string) uint32 {
	const extensionsWithVersion, versionBytes, nameBytes = 0x1060, 4, 64
	table, _ := queryBytes(d.object, getDeviceInfo, extensionsWithVersion)
	for row := range slices.Chunk(table, versionBytes+nameBytes) {
		if len(row) > versionBytes && bytes.HasPrefix(row[versionBytes:], append([]byte(extension), 0)) {
			return binary.LittleEndian.Uint32(row)
		}
	}
	return 0
}

// CanRecord reports whether Queue.Record can work.
func (c *Context) CanRecord() bool {
	return c.Device.commandBuffers.usable && !slices.Contains(c.library.extensions[:releaseCommandBuffer-firstExtension+1], 0)
}

// CommandBuffer is launches that the driver has recorded. Drivers differ in when they read a kernel's arguments, so
// give each launch a Kernel of its own, and release the command buffer before changing them.
type CommandBuffer struct {
	object
	// arguments are the memory objects that its kernels take. They must outlive it, and the driver needn't retain them.
	arguments map[uintptr]object
}

// Record records what launch does to the queue that it is given, which takes nothing but Launch and LaunchFrom.
func (q *Queue) Record(launch func(*Queue) error) (*CommandBuffer, error) {
	const flagsName = 0x1293
	var settings *[3]uintptr
	if flags := q.library.device.commandBuffers.flags; flags != 0 {
		settings = &[3]uintptr{flagsName, flags, 0}
	}
	handle := q.handle
	created, err := q.create(createCommandBuffer, 1, uintptr(unsafe.Pointer(&handle)), uintptr(unsafe.Pointer(settings)))
	if err != nil {
		return nil, err
	}
	b := &CommandBuffer{created, map[uintptr]object{}}
	if err = launch(&Queue{recording: b}); err == nil {
		err = created.call(finalizeCommandBuffer)
	}
	if err != nil {
		b.Release()
		return nil, err
	}
	return b, nil
}

func (b *CommandBuffer) add(k *Kernel, first, global, local int) error {
	for _, handle := range k.buffers {
		if _, held := b.arguments[handle]; held || handle == 0 {
			continue
		}
		retained, err := object{b.library, handle}.retain(retainMemObject)
		if err != nil {
			return err
		}
		b.arguments[handle] = retained
	}
	return b.record(k.object, first, global, local)
}

// Pipelined reports whether Enqueue may be called again before the queue has finished.
func (b *CommandBuffer) Pipelined() bool { return b.library.device.commandBuffers.pipelined }

// Enqueue queues the launches on the queue that recorded them.
func (b *CommandBuffer) Enqueue() error { return b.replay() }

// Release drops the command buffer. If it is queued, it still runs.
func (b *CommandBuffer) Release() {
	b.release(releaseCommandBuffer)
	for _, argument := range b.arguments {
		argument.release(releaseMemObject)
	}
	b.arguments = nil
}
