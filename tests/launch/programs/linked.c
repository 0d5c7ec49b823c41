/* A C program that knows nothing of ort_cl. It makes a session in each of the API's four ways: linked MODEL [SAVE_AS] */
#include <onnxruntime_c_api.h>
#include <stdio.h>

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int use_arena);

static const OrtApi* ort;

static void check(OrtStatus* status) {
  if (status) printf("failed: %s\n", ort->GetErrorMessage(status)), exit(3);
}

static void run(OrtSession* session) {
  const char *input_name = "x", *output_name = "y";
  float x[] = {1, 10}, *y;
  OrtMemoryInfo* host;
  OrtValue *input, *output = NULL;
  check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host));
  check(ort->CreateTensorWithDataAsOrtValue(host, x, sizeof x, (int64_t[]){1, 2}, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(ort->Run(session, NULL, &input_name, (const OrtValue**)&input, 1, &output_name, 1, &output));
  check(ort->GetTensorMutableData(output, (void**)&y));
  printf("%g %g\n", y[0], y[1]);
  ort->ReleaseValue(output);
  ort->ReleaseSession(session);
}

int main(int argc, char** argv) {
  static char model[4096];
  const size_t bytes = fread(model, 1, sizeof model, fopen(argv[1], "rb"));
  ort = OrtGetApiBase()->GetApi(17);
  for (int way = 0; way < 4; way++) { /* The plugin's registration ends with each environment. */
    OrtEnv* env;
    OrtSessionOptions* options;
    OrtPrepackedWeightsContainer* shared;
    OrtSession* session;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "linked", &env));
    check(ort->CreateSessionOptions(&options));
    check(OrtSessionOptionsAppendExecutionProvider_CPU(options, 1));
    if (argc > 2) check(ort->SetOptimizedModelFilePath(options, argv[2]));
    check(ort->CreatePrepackedWeightsContainer(&shared));
    check(way == 0   ? ort->CreateSession(env, argv[1], options, &session)
          : way == 1 ? ort->CreateSessionFromArray(env, model, bytes, NULL, &session)
          : way == 2 ? ort->CreateSessionWithPrepackedWeightsContainer(env, argv[1], options, shared, &session)
                     : ort->CreateSessionFromArrayWithPrepackedWeightsContainer(env, model, bytes, options, shared, &session));
    run(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
  }
}
