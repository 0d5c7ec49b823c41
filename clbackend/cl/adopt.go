package cl

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/core/status"
)

// Adopt returns a context over a program's own cl_context and cl_command_queue. Its NewQueue gives that queue again,
// so that work takes its turn among the program's commands.
func Adopt(context, queue uintptr) (*Context, error) {
	const queueContext, queueDevice, queueProperties, outOfOrder = 0x1090, 0x1091, 0x1093, 1 << 0
	if context == 0 || queue == 0 {
		return nil, status.Errorf(status.InvalidArgument, "sharing OpenCL takes both a context and a queue")
	}
	devices, err := Devices()
	if err != nil {
		return nil, err
	}
	// Any library can reach any driver's object, through the table that the object points to.
	foreign := object{devices[0].library, queue}
	owner, ownerErr := query[uintptr](foreign, getCommandQueueInfo, queueContext)
	handle, deviceErr := query[uintptr](foreign, getCommandQueueInfo, queueDevice)
	flags, flagsErr := query[uint64](foreign, getCommandQueueInfo, queueProperties)
	index := slices.IndexFunc(devices, func(d *Device) bool { return d.handle == handle })
	switch err := errors.Join(ownerErr, deviceErr, flagsErr); {
	case err != nil:
		return nil, status.Errorf(status.InvalidArgument, "the queue isn't usable: %w", err)
	case owner != context:
		return nil, status.Errorf(status.InvalidArgument, "the queue belongs to another context")
	case flags&outOfOrder != 0:
		return nil, status.Errorf(status.InvalidArgument, "the queue runs commands out of order; give one that keeps their order")
	case index < 0:
		return nil, status.Errorf(status.NoDevice, "the queue's device is a sub-device, or isn't among %v", devices)
	}
	own := devices[index].forContext()
	return (&Context{devices[index], object{own, context}, object{own, queue}}).Share()
}

// Share returns another reference to the context, which is released separately.
func (c *Context) Share() (*Context, error) {
	shared := &Context{Device: c.Device}
	var err error
	if shared.object, err = c.retain(retainContext); err == nil && c.onlyQueue.handle != 0 {
		shared.onlyQueue, err = c.onlyQueue.retain(retainCommandQueue)
	}
	if err != nil {
		shared.Release()
		return nil, err
	}
	return shared, nil
}

// AdoptBuffer returns a reference to a program's own cl_mem.
func (c *Context) AdoptBuffer(handle uintptr) (*Buffer, error) {
	const memType, memFlags, memSize, memContext, memParent, memOrigin, typeBuffer = 0x1100, 0x1101, 0x1102, 0x1106, 0x1107, 0x1108, 0x10F0
	// Kernels may use one slab both ways, and the host reads back any tensor that decides a shape.
	const writeOnly, readOnly, hostWriteOnly, hostNoAccess = 1 << 1, 1 << 2, 1 << 7, 1 << 9
	if handle == 0 {
		return nil, status.Errorf(status.InvalidArgument, "the cl_mem is NULL")
	}
	foreign := object{c.library, handle}
	kind, kindErr := query[uint32](foreign, getMemObjectInfo, memType)
	flags, flagsErr := query[uint64](foreign, getMemObjectInfo, memFlags)
	size, sizeErr := query[uintptr](foreign, getMemObjectInfo, memSize)
	owner, ownerErr := query[uintptr](foreign, getMemObjectInfo, memContext)
	parent, parentErr := query[uintptr](foreign, getMemObjectInfo, memParent)
	origin, originErr := query[uintptr](foreign, getMemObjectInfo, memOrigin)
	switch err := errors.Join(kindErr, flagsErr, sizeErr, ownerErr, parentErr, originErr); {
	case err != nil:
		return nil, status.Errorf(status.InvalidArgument, "the cl_mem isn't usable: %w", err)
	case owner != c.handle:
		return nil, status.Errorf(status.InvalidArgument, "the cl_mem belongs to another context; load the model in that one")
	case kind != typeBuffer || flags&(writeOnly|readOnly|hostWriteOnly|hostNoAccess) != 0:
		return nil, status.Errorf(status.InvalidArgument, "the cl_mem must be a CL_MEM_READ_WRITE buffer that the host may read")
	}
	retained, err := foreign.retain(retainMemObject)
	if err != nil {
		return nil, err
	}
	return &Buffer{object: retained, size: int(size), parent: parent, origin: int(origin)}, nil
}

func (o object) retain(f function) (object, error) {
	if err := o.call(f); err != nil {
		return object{}, fmt.Errorf("sharing an OpenCL object: %w", err)
	}
	return o, nil
}
