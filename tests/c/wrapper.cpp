// The C++ header. The model is y = x @ [[1, 2], [3, 4]].
#include <ort_cl.hpp>

#include "check.h"

using Floats = std::vector<float>;

template <class Body>
static ort_cl_status thrown_by(Body body) {
  try {
    body();
  } catch (const ort_cl::Error& error) {
    return error.code();
  }
  return ORT_CL_OK;
}

int main() {
  ort_cl::Session session(MODEL, {{"device", std::to_string(ort_cl::devices().size() - 1)}});
  CHECK(session.describe(ORT_CL_OUTPUT).at(0).name == std::string("y"));
  CHECK(session.metadata_json().find("example") != std::string::npos);

  Floats identity{1, 0, 0, 1};
  ort_cl::Tensor x = ort_cl::Tensor::wrap({2, 2}, identity.data(), identity.size());
  ort_cl::Tensor y = std::move(session.run({{"x", x}}).at(0));
  CHECK(y.shape() == ort_cl::Shape{2, 2} && y.values<float>() == Floats{1, 2, 3, 4});

  ort_cl::Binding binding(session);
  binding.set_input("x", session.upload(y));
  binding.set_output("y", session.allocate(ORT_CL_FLOAT32, {2, 2}));
  binding.run();
  CHECK(binding.output("y").values<float>() == Floats{7, 10, 15, 22});

  const std::vector<std::string> texts{"", std::string("a\0b", 3), "déjà"};
  CHECK(ort_cl::Tensor({3}, texts).strings() == texts);

  ort_cl::Cancel cancel;
  cancel.request();
  CHECK(thrown_by([&] { session.run({{"x", x}}, {"y"}, &cancel); }) == ORT_CL_CANCELLED);
  CHECK(thrown_by([&] { y.values<int32_t>(); }) == ORT_CL_INVALID_ARGUMENT);
  CHECK(thrown_by([] { ort_cl::Tensor({2}, Floats{}); }) == ORT_CL_INVALID_ARGUMENT);
  CHECK(thrown_by([] { ort_cl::Session("absent.onnx"); }) == ORT_CL_NO_SUCH_FILE);

  ort_cl_tensor* handle = y.get();
  { ort_cl::Tensor last_owner = std::move(y); }
  REFUSED(ort_cl_tensor_release(handle), "released");
  CHECK(thrown_by([&] { y.shape(); }) == ORT_CL_INVALID_ARGUMENT);
}
