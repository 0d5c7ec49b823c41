/* Runs examples/matmul.onnx, whose path is the argument. */
#include <ort_cl.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const int64_t shape[] = {1, 2};
  const char *input_name = "x", *output_name = "y";
  float x[] = {1, 10}, y[2];
  ort_cl_session* session = NULL;
  ort_cl_tensor *input = NULL, *output = NULL;

  int failed = ort_cl_session_create(argc > 1 ? argv[1] : "matmul.onnx", NULL, &session) ||
               ort_cl_tensor_wrap(ORT_CL_FLOAT32, shape, 2, x, sizeof x, &input) ||
               ort_cl_session_run(session, &input_name, &input, 1, &output_name, &output, 1, NULL) ||
               ort_cl_tensor_read(output, y, sizeof y);
  if (failed) {
    fprintf(stderr, "%s\n", ort_cl_last_error());
  } else {
    printf("%g %g\n", y[0], y[1]);
  }
  ort_cl_tensor_release(output);
  ort_cl_tensor_release(input);
  ort_cl_session_release(session);
  return failed;
}
