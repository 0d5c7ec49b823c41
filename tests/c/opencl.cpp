// A program that has its own OpenCL context, queue and buffer. The model is y = x @ [[1, 2], [3, 4]].
#include <dlfcn.h>

#include <ort_cl.hpp>

#include "check.h"

// Calls OpenCL without its headers. Integer arguments are widened, so that one type serves for them all.
template <class Result = int32_t, class... Arguments>
static Result cl(const char* name, Arguments... arguments) {
  static void* const loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  CHECK(loader && dlsym(loader, name));
  return reinterpret_cast<Result (*)(decltype(uintptr_t(arguments))...)>(dlsym(loader, name))(uintptr_t(arguments)...);
}

// The output starts further on in the input's memory, so early rows would overwrite later ones.
static void check_sub_buffer(void* context, void* queue, ort_cl::Session& session) {
  constexpr uint32_t read_write = 1, by_region = 0x1220;
  constexpr int64_t rows = 4096;
  const size_t region[] = {4096, rows * 2 * sizeof(float)};
  void* whole = cl<void*>("clCreateBuffer", context, read_write, region[0] + region[1], 0, 0);
  void* part = cl<void*>("clCreateSubBuffer", whole, read_write, by_region, region, 0);
  std::vector<float> data(rows * 2, 1);
  CHECK(part && cl("clEnqueueWriteBuffer", queue, whole, true, 0, region[1], data.data(), 0, 0, 0) == 0);
  ort_cl::Binding binding(session);
  binding.set_input("x", session.wrap_opencl(ORT_CL_FLOAT32, {rows, 2}, whole));
  binding.set_output("y", session.wrap_opencl(ORT_CL_FLOAT32, {rows, 2}, part));
  binding.run();
  CHECK(cl("clEnqueueReadBuffer", queue, part, true, 0, region[1], data.data(), 0, 0, 0) == 0);
  for (int64_t row = 0; row < rows; row++) CHECK(data[2 * row] == 4 && data[2 * row + 1] == 6);
  CHECK(cl("clReleaseMemObject", part) == 0 && cl("clReleaseMemObject", whole) == 0);
}

int main() {
  constexpr uint32_t any_type = 0xFFFFFFFF, read_write = 1, reference_count = 0x1105;
  constexpr size_t offset = 256;
  void *platform, *device;
  CHECK(cl("clGetPlatformIDs", 1, &platform, 0) == 0 && cl("clGetDeviceIDs", platform, any_type, 1, &device, 0) == 0);
  void* context = cl<void*>("clCreateContext", 0, 1, &device, 0, 0, 0);
  void* queue = cl<void*>("clCreateCommandQueue", context, device, 0, 0);
  void* buffer = cl<void*>("clCreateBuffer", context, read_write, offset + 2 * sizeof(float), 0, 0);
  CHECK(context && queue && buffer);
  const auto references = [&] {
    uint32_t count;
    CHECK(cl("clGetMemObjectInfo", buffer, reference_count, sizeof count, &count, 0) == 0);
    return count;
  };

  {
    ort_cl::Options options;
    options.use_opencl(context, queue);
    ort_cl::Session session(MODEL, options), separate(MODEL);
    ort_cl::Binding binding(session);
    binding.set_input("x", session.wrap_opencl(ORT_CL_FLOAT32, {1, 2}, buffer));
    binding.set_output("y", session.wrap_opencl(ORT_CL_FLOAT32, {1, 2}, buffer, offset));
    CHECK(references() == 2);  // Its tensors share one, which is how a run sees that they may overlap.

    float x[] = {1, 10}, y[2];
    CHECK(cl("clEnqueueWriteBuffer", queue, buffer, false, 0, sizeof x, x, 0, 0, 0) == 0);  // The run queues behind it.
    binding.run();
    CHECK(cl("clEnqueueReadBuffer", queue, buffer, true, offset, sizeof y, y, 0, 0, 0) == 0);
    CHECK(y[0] == 31 && y[1] == 42);

    binding.set_output("y", session.wrap_opencl(ORT_CL_FLOAT32, {1, 2}, buffer));
    binding.run();
    CHECK(cl("clEnqueueReadBuffer", queue, buffer, true, 0, sizeof y, y, 0, 0, 0) == 0);
    CHECK(y[0] == 31 && y[1] == 42);

    check_sub_buffer(context, queue, session);

    const int64_t three = 3;
    ort_cl_tensor* none;
    REFUSED(ort_cl_tensor_wrap_opencl(session.get(), ORT_CL_FLOAT32, &three, 1, buffer, offset, &none), "has 264");
    REFUSED(ort_cl_tensor_wrap_opencl(session.get(), ORT_CL_FLOAT32, &three, 1, buffer, 4, &none), "multiple of 256");
    REFUSED(ort_cl_tensor_wrap_opencl(session.get(), ORT_CL_FLOAT32, &three, 1, nullptr, 0, &none), "NULL");
    REFUSED(ort_cl_tensor_wrap_opencl(separate.get(), ORT_CL_FLOAT32, &three, 1, buffer, 0, &none), "another context");
  }

  CHECK(references() == 1);
  CHECK(cl("clReleaseMemObject", buffer) == 0);
  CHECK(cl("clReleaseCommandQueue", queue) == 0 && cl("clReleaseContext", context) == 0);
}
