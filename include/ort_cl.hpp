// The C++17 face of ort_cl.h, whose comments give the details. Objects release their handles, can be moved but not
// copied, and throw ort_cl::Error. Using one that was moved from throws too.
#ifndef ORT_CL_HPP
#define ORT_CL_HPP

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "ort_cl.h"

namespace ort_cl {

class Error : public std::runtime_error {
 public:
  Error(ort_cl_status code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ort_cl_status code() const noexcept { return code_; }

 private:
  ort_cl_status code_;
};

inline void check(ort_cl_status code) {
  if (code != ORT_CL_OK) throw Error(code, ort_cl_last_error());
}

using Shape = std::vector<int64_t>;
using Tokens = std::vector<int32_t>;

// The element type of a C++ type. Specialise it for your own half-precision or boolean type.
template <class T> inline constexpr ort_cl_type type_of = ORT_CL_UNDEFINED;
template <> inline constexpr ort_cl_type type_of<float> = ORT_CL_FLOAT32;
template <> inline constexpr ort_cl_type type_of<double> = ORT_CL_FLOAT64;
template <> inline constexpr ort_cl_type type_of<int8_t> = ORT_CL_INT8;
template <> inline constexpr ort_cl_type type_of<int16_t> = ORT_CL_INT16;
template <> inline constexpr ort_cl_type type_of<int32_t> = ORT_CL_INT32;
template <> inline constexpr ort_cl_type type_of<int64_t> = ORT_CL_INT64;
template <> inline constexpr ort_cl_type type_of<uint8_t> = ORT_CL_UINT8;
template <> inline constexpr ort_cl_type type_of<uint16_t> = ORT_CL_UINT16;
template <> inline constexpr ort_cl_type type_of<uint32_t> = ORT_CL_UINT32;
template <> inline constexpr ort_cl_type type_of<uint64_t> = ORT_CL_UINT64;

// Returns one of the C API's structs, cleared and with its size set.
template <class Struct>
Struct sized() {
  Struct value{};
  value.struct_size = sizeof(value);
  return value;
}

namespace detail {

// Calls a function whose last argument receives its result.
template <class Result, class Function, class... Arguments>
Result call(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

template <class Struct, class Function, class... Arguments>
Struct describe(Function function, Arguments... arguments) {
  Struct result = sized<Struct>();
  check(function(arguments..., &result));
  return result;
}

using OwnedText = std::unique_ptr<char, void (*)(char*)>;

template <class Function, class Handle>
std::string json(Function function, Handle handle) {
  return OwnedText(call<char*>(function, handle), ort_cl_free).get();
}

template <class T, ort_cl_status (*release)(T*)>
class Owner {
 public:
  // Takes over a handle from the C API.
  explicit Owner(T* handle) noexcept : handle_(handle) {}
  // Lends the handle to the C API.
  T* get() const noexcept { return handle_.get(); }

 private:
  struct Releaser {
    void operator()(T* handle) const noexcept { release(handle); }
  };
  std::unique_ptr<T, Releaser> handle_;
};

}  // namespace detail

inline std::vector<ort_cl_device_info> devices() {
  std::vector<ort_cl_device_info> found(detail::call<size_t>(ort_cl_device_count));
  for (size_t i = 0; i < found.size(); i++) found[i] = detail::describe<ort_cl_device_info>(ort_cl_device_describe, i);
  return found;
}

class Options : public detail::Owner<ort_cl_options, ort_cl_options_release> {
 public:
  Options() : Owner(detail::call<ort_cl_options*>(ort_cl_options_create)) {}
  Options(std::initializer_list<std::pair<std::string, std::string>> values) : Options() {
    for (const auto& [name, value] : values) set(name, value);
  }
  void set(const std::string& name, const std::string& value) {
    check(ort_cl_options_set(get(), name.c_str(), value.c_str()));
  }
  void use_opencl(void* context, void* queue) { check(ort_cl_options_use_opencl(get(), context, queue)); }
};

class Cancel : public detail::Owner<ort_cl_cancel, ort_cl_cancel_release> {
 public:
  Cancel() : Owner(detail::call<ort_cl_cancel*>(ort_cl_cancel_create)) {}
  void request() { check(ort_cl_cancel_request(get())); }
  void reset() { check(ort_cl_cancel_reset(get())); }
};

namespace detail {
inline ort_cl_cancel* optional(const Cancel* cancel) { return cancel ? cancel->get() : nullptr; }
}  // namespace detail

class Tensor : public detail::Owner<ort_cl_tensor, ort_cl_tensor_release> {
 public:
  using Owner::Owner;

  // These make host tensors from copies.
  Tensor(ort_cl_type type, const Shape& shape, const void* data, size_t bytes)
      : Owner(detail::call<ort_cl_tensor*>(ort_cl_tensor_create, type, shape.data(), shape.size(), data, bytes)) {}
  template <class T>
  Tensor(const Shape& shape, const std::vector<T>& values)
      // An empty vector's data may be null, which would ask for zeros and skip the check of the size.
      : Tensor(type_of<T>, shape, values.empty() ? static_cast<const void*>("") : values.data(),
               values.size() * sizeof(T)) {}
  Tensor(const Shape& shape, const std::vector<std::string>& values) : Owner(from_strings(shape, values)) {}

  // Makes a host tensor over memory that must outlive it.
  template <class T>
  static Tensor wrap(const Shape& shape, T* data, size_t count) {
    return Tensor(detail::call<ort_cl_tensor*>(ort_cl_tensor_wrap, type_of<T>, shape.data(), shape.size(), data,
                                               count * sizeof(T)));
  }

  ort_cl_tensor_info info() const { return detail::describe<ort_cl_tensor_info>(ort_cl_tensor_describe, get()); }

  Shape shape() const {
    const ort_cl_tensor_info described = info();
    return Shape(described.shape, described.shape + described.rank);
  }

  // Copies the elements of a host or device tensor, which must be of type T.
  template <class T>
  std::vector<T> values() const {
    const ort_cl_tensor_info described = info();
    if (described.type != type_of<T>) {
      throw Error(ORT_CL_INVALID_ARGUMENT, "the tensor's element type is " + std::to_string(described.type) +
                                               ", not " + std::to_string(type_of<T>));
    }
    std::vector<T> result(described.elements);
    read(result.data(), result.size() * sizeof(T));
    return result;
  }

  void read(void* data, size_t bytes) const { check(ort_cl_tensor_read(get(), data, bytes)); }
  void write(const void* data, size_t bytes) { check(ort_cl_tensor_write(get(), data, bytes)); }

  std::vector<std::string> strings() const {
    std::vector<std::string> result(info().elements);
    for (size_t i = 0; i < result.size(); i++) {
      char* text = nullptr;
      size_t length = 0;
      check(ort_cl_tensor_string(get(), i, &text, &length));
      result[i].assign(detail::OwnedText(text, ort_cl_free).get(), length);
    }
    return result;
  }

 private:
  static ort_cl_tensor* from_strings(const Shape& shape, const std::vector<std::string>& values) {
    std::vector<const char*> texts;
    std::vector<size_t> lengths;
    for (const std::string& value : values) {
      texts.push_back(value.data());
      lengths.push_back(value.size());
    }
    return detail::call<ort_cl_tensor*>(ort_cl_tensor_create_strings, shape.data(), shape.size(), texts.data(),
                                        lengths.data(), values.size());
  }
};

struct Input {
  std::string name;
  const Tensor& tensor;
};

class Session : public detail::Owner<ort_cl_session, ort_cl_session_release> {
 public:
  using Owner::Owner;

  explicit Session(const std::string& path, const Options& options = Options())
      : Owner(detail::call<ort_cl_session*>(ort_cl_session_create, path.c_str(), options.get())) {}
  Session(const void* model, size_t bytes, const Options& options = Options(), const std::string& external_dir = "")
      : Owner(detail::call<ort_cl_session*>(ort_cl_session_create_from_memory, model, bytes, external_dir.c_str(),
                                            options.get())) {}

  // The descriptions point into the session.
  std::vector<ort_cl_value_info> describe(ort_cl_role role) const {
    std::vector<ort_cl_value_info> infos(detail::call<size_t>(ort_cl_session_count, get(), role));
    for (size_t i = 0; i < infos.size(); i++) {
      infos[i] = detail::describe<ort_cl_value_info>(ort_cl_session_describe, get(), role, i);
    }
    return infos;
  }

  std::string metadata_json() const { return detail::json(ort_cl_session_metadata, get()); }
  std::string stats_json() const { return detail::json(ort_cl_session_stats, get()); }

  // These make tensors on the device, which only this session can use.
  Tensor upload(const Tensor& host) const {
    return Tensor(detail::call<ort_cl_tensor*>(ort_cl_tensor_upload, get(), host.get()));
  }
  Tensor allocate(ort_cl_type type, const Shape& shape) const {
    return Tensor(detail::call<ort_cl_tensor*>(ort_cl_tensor_allocate, get(), type, shape.data(), shape.size()));
  }
  Tensor wrap_opencl(ort_cl_type type, const Shape& shape, void* memory, size_t offset = 0) const {
    return Tensor(detail::call<ort_cl_tensor*>(ort_cl_tensor_wrap_opencl, get(), type, shape.data(), shape.size(),
                                               memory, offset));
  }

  // Returns the named outputs on the host, or all of them when none is named.
  std::vector<Tensor> run(const std::vector<Input>& inputs, const std::vector<std::string>& names = {},
                          const Cancel* cancel = nullptr) const {
    std::vector<const char*> input_names, output_names;
    std::vector<ort_cl_tensor*> feeds;
    for (const Input& input : inputs) {
      input_names.push_back(input.name.c_str());
      feeds.push_back(input.tensor.get());
    }
    for (const std::string& name : names) output_names.push_back(name.c_str());
    if (names.empty()) {
      for (const ort_cl_value_info& info : describe(ORT_CL_OUTPUT)) output_names.push_back(info.name);
    }
    std::vector<ort_cl_tensor*> handles(output_names.size());
    std::vector<Tensor> results;
    results.reserve(handles.size());  // Nothing may throw between the run and taking over its handles.
    check(ort_cl_session_run(get(), input_names.data(), feeds.data(), feeds.size(), output_names.data(), handles.data(),
                             handles.size(), detail::optional(cancel)));
    for (ort_cl_tensor* handle : handles) results.emplace_back(handle);
    return results;
  }
};

class Binding : public detail::Owner<ort_cl_binding, ort_cl_binding_release> {
 public:
  explicit Binding(const Session& session)
      : Owner(detail::call<ort_cl_binding*>(ort_cl_binding_create, session.get())) {}

  void set_input(const std::string& name, const Tensor& tensor) {
    check(ort_cl_binding_set_input(get(), name.c_str(), tensor.get()));
  }
  void set_output(const std::string& name, const Tensor& tensor) {
    check(ort_cl_binding_set_output(get(), name.c_str(), tensor.get()));
  }
  void request_output(const std::string& name, ort_cl_location location) {
    check(ort_cl_binding_request_output(get(), name.c_str(), location));
  }
  void clear(ort_cl_role role) { check(ort_cl_binding_clear(get(), role)); }
  void run(const Cancel* cancel = nullptr) { check(ort_cl_binding_run(get(), detail::optional(cancel))); }
  Tensor output(const std::string& name) const {
    return Tensor(detail::call<ort_cl_tensor*>(ort_cl_binding_output, get(), name.c_str()));
  }
};

class Stream : public detail::Owner<ort_cl_stream, ort_cl_stream_release> {
 public:
  using Owner::Owner;

  // Waits for a token, and returns nothing once the stream has ended.
  std::optional<int32_t> next() {
    const auto token = detail::call<int32_t>(ort_cl_stream_next, get());
    return token == ORT_CL_END_OF_STREAM ? std::nullopt : std::optional(token);
  }
  ort_cl_finish_reason finish_reason() const {
    return detail::call<ort_cl_finish_reason>(ort_cl_stream_finish_reason, get());
  }
  // The log probability of a token that has been read, and then those of its alternatives.
  std::vector<ort_cl_logprob> logprobs(size_t index) const {
    std::vector<ort_cl_logprob> all(21);
    all.resize(detail::call<size_t>(ort_cl_stream_logprobs, get(), index, all.data(), all.size()));
    return all;
  }
  void allow(const std::vector<uint32_t>& mask) { check(ort_cl_stream_allow(get(), mask.data(), mask.size())); }
};

class Generator : public detail::Owner<ort_cl_generator, ort_cl_generator_release> {
 public:
  explicit Generator(const std::string& path, const Options& options = Options(),
                     const ort_cl_generator_config& config = sized<ort_cl_generator_config>())
      : Owner(detail::call<ort_cl_generator*>(ort_cl_generator_create, path.c_str(), options.get(), &config)) {}
  Generator(const std::string& path, const ort_cl_model_choice& choice, const Options& options = Options(),
            const ort_cl_generator_config& config = sized<ort_cl_generator_config>(), const Cancel* cancel = nullptr)
      : Owner(detail::call<ort_cl_generator*>(ort_cl_generator_create_chosen, path.c_str(), &choice, options.get(),
                                              &config, detail::optional(cancel))) {}

  // These two point into the generator.
  ort_cl_generator_config config() const {
    return detail::describe<ort_cl_generator_config>(ort_cl_generator_describe, get());
  }
  ort_cl_sampling defaults() const { return detail::describe<ort_cl_sampling>(ort_cl_generator_defaults, get()); }

  void warm_up(const Cancel* cancel = nullptr) { check(ort_cl_generator_warm_up(get(), detail::optional(cancel))); }
  Stream start(const Tokens& prompt, const ort_cl_sampling& sampling, const Cancel* cancel = nullptr) {
    return Stream(detail::call<ort_cl_stream*>(ort_cl_generator_start, get(), prompt.data(), prompt.size(), &sampling,
                                               detail::optional(cancel)));
  }
  Tensor logits(const Tokens& prompt, const Tokens& steps = {}, const Cancel* cancel = nullptr) {
    return Tensor(detail::call<ort_cl_tensor*>(ort_cl_generator_logits, get(), prompt.data(), prompt.size(),
                                               steps.data(), steps.size(), detail::optional(cancel)));
  }
  std::string stats_json() const { return detail::json(ort_cl_generator_stats, get()); }
};

}  // namespace ort_cl

#endif
