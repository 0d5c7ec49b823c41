// What the manual's C++ samples take the program to have: OpenCL objects of its own, made here without the headers.
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>

template <class... Arguments>
static void* cl(const char* name, Arguments... arguments) {
  const char* chosen = getenv("ORT_CL_LIBRARY");
  static void* const library = dlopen(chosen ? chosen : "libOpenCL.so.1", RTLD_NOW);
  return reinterpret_cast<void* (*)(decltype(uintptr_t(arguments))...)>(dlsym(library, name))(uintptr_t(arguments)...);
}

static void* first_device() {
  constexpr uint32_t any_type = 0xFFFFFFFF;
  void *platform = nullptr, *device = nullptr;
  cl("clGetPlatformIDs", 1, &platform, 0);
  cl("clGetDeviceIDs", platform, any_type, 1, &device, 0);
  return device;
}

constexpr int read_write = 1, copy_host_pointer = 32;
inline float row[] = {1, 10};
inline void* device = first_device();
inline void* context = cl("clCreateContext", 0, 1, &device, 0, 0, 0);
inline void* queue = cl("clCreateCommandQueue", context, device, 0, 0);
inline void* input_buffer = cl("clCreateBuffer", context, read_write | copy_host_pointer, sizeof row, row, 0);
inline void* output_buffer = cl("clCreateBuffer", context, read_write, sizeof row, 0, 0);
