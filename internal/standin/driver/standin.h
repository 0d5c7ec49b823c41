// A stand-in OpenCL driver for tests. It passes every call on to a real runtime, counts it, and misbehaves on request.
// Each kind of misbehaviour is a file of overrides, which standin_set switches on.

#pragma once
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t word;
enum { ARGUMENTS = 12, OUT_OF_RESOURCES = -5, INVALID_VALUE = -30, INVALID_OPERATION = -59 };

// Every function that the driver has: its name, what it does to the count of objects, and for one that returns a
// handle, the position of its status argument.
#define CORE(F)                                                                                                    \
  F(clGetPlatformIDs, 0, 0) F(clGetPlatformInfo, 0, 0) F(clGetDeviceIDs, 0, 0) F(clGetDeviceInfo, 0, 0)            \
  F(clCreateContext, 1, 5) F(clRetainContext, 1, 0) F(clReleaseContext, -1, 0)                                     \
  F(clCreateCommandQueue, 1, 3) F(clRetainCommandQueue, 1, 0) F(clReleaseCommandQueue, -1, 0)                      \
  F(clCreateBuffer, 1, 4) F(clRetainMemObject, 1, 0) F(clReleaseMemObject, -1, 0)                                  \
  F(clCreateProgramWithSource, 1, 4) F(clCreateProgramWithBinary, 1, 6) F(clReleaseProgram, -1, 0)                 \
  F(clCreateKernel, 1, 2) F(clRetainKernel, 1, 0) F(clReleaseKernel, -1, 0) F(clReleaseEvent, -1, 0)               \
  F(clGetCommandQueueInfo, 0, 0) F(clGetMemObjectInfo, 0, 0) F(clGetProgramInfo, 0, 0) F(clBuildProgram, 0, 0)     \
  F(clGetProgramBuildInfo, 0, 0) F(clGetKernelWorkGroupInfo, 0, 0) F(clGetEventProfilingInfo, 0, 0)                \
  F(clSetKernelArg, 0, 0) F(clWaitForEvents, 0, 0) F(clFlush, 0, 0) F(clFinish, 0, 0)                              \
  F(clEnqueueReadBuffer, 0, 0) F(clEnqueueWriteBuffer, 0, 0) F(clEnqueueCopyBuffer, 0, 0)                          \
  F(clEnqueueFillBuffer, 0, 0) F(clEnqueueMapBuffer, 0, 9) F(clEnqueueUnmapMemObject, 0, 0)                        \
  F(clEnqueueNDRangeKernel, 0, 0) F(clCreateImage, 1, 5) F(clGetImageInfo, 0, 0)
// An extension's functions have only overrides.
#define EXTENSIONS(F)                                                                                              \
  F(clCreateCommandBufferKHR, 1, 3) F(clCommandNDRangeKernelKHR, 0, 0) F(clFinalizeCommandBufferKHR, 0, 0)         \
  F(clEnqueueCommandBufferKHR, 0, 0) F(clReleaseCommandBufferKHR, -1, 0) F(clCreateImageWithPropertiesINTEL, 1, 6)

#define ENUMERATE(name, objects, status) id_##name,
enum { CORE(ENUMERATE) EXTENSIONS(ENUMERATE) FUNCTIONS };

// OVERRIDE(name) { ... } takes the place of the real function. Its arguments are the array a.
extern word (*overrides[FUNCTIONS])(word *a);
#define OVERRIDE(name)                                                                                \
  static word my_##name(word *a);                                                                     \
  __attribute__((constructor)) static void add_##name(void) { overrides[id_##name] = my_##name; } \
  static word my_##name(word *a)

word real(int id, const word a[ARGUMENTS]);
#define REAL(name, ...) real(id_##name, (word[ARGUMENTS]){__VA_ARGS__})

// Loads the runtime to stand in front of, and returns whether that worked.
__attribute__((visibility("default"))) int standin_wrap(const char *library);
// Returns a setting, or NULL.
const char *setting(const char *name);
// Answers a query whose size, value and size_ret arguments start at a.
word answer(const word *a, const void *value, size_t size);
// Returns the setting command_buffer as a cl_version.
uint32_t revision(void);
// Applies the setting division_error to a program's source, which it may free and replace.
char *with_inexact_division(char *source);
// Remembers what a new image lies over, and returns it. a are the arguments of clCreateImage.
word noting_image(const word *a, word image);
// Returns the error for a call of clSetKernelArg, or 0.
int32_t argument_fault(const word *a);
// Does clBuildProgram, without the options for bindless images where the settings say that it has them.
word build_for_images(const word *a);
