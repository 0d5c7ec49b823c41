// Runs examples/matmul.onnx, whose path is the argument, on OpenCL through stock ONNX Runtime.
// c++ stock_onnxruntime.cpp -lonnxruntime -lort_cl
#include <onnxruntime_c_api.h>
#include <opencl_provider_factory.h>

#include <cstdlib>
#include <iostream>

static const OrtApi* const ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);

static void check(OrtStatus* status) {
  if (!status) return;
  std::cerr << ort->GetErrorMessage(status) << "\n";
  std::exit(1);
}

int main(int argc, char** argv) {
  OrtEnv* env;
  OrtSessionOptions* options;
  OrtSession* session;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  check(ort->CreateSessionOptions(&options));
  check(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
  // This is the only line that OpenCL needs.
  check(OrtSessionOptionsAppendExecutionProvider_OpenCL(options, /*use_fp16=*/0, /*enable_auto_tune=*/0));
  check(ort->CreateSession(env, argc > 1 ? argv[1] : "matmul.onnx", options, &session));

  const int64_t shape[] = {1, 2};
  const char *input_name = "x", *output_name = "y";
  float x[] = {1, 10}, *y;
  OrtMemoryInfo* host;
  OrtValue *input, *output = nullptr;
  check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host));
  check(ort->CreateTensorWithDataAsOrtValue(host, x, sizeof x, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(ort->Run(session, nullptr, &input_name, &input, 1, &output_name, 1, &output));
  check(ort->GetTensorMutableData(output, reinterpret_cast<void**>(&y)));
  std::cout << y[0] << " " << y[1] << "\n";

  ort->ReleaseValue(output);
  ort->ReleaseValue(input);
  ort->ReleaseMemoryInfo(host);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
}
