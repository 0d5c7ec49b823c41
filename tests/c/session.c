/* The C API as it is meant to be used. The model is y = x @ [[1, 2], [3, 4]]. */
#include <pthread.h>

#include "check.h"

static const int64_t shape[] = {1, 2};
static const char *x = "x", *y = "y";
static ort_cl_session* session;

static ort_cl_tensor* row(float first, float second) {
  const float values[] = {first, second};
  ort_cl_tensor* tensor;
  OK(ort_cl_tensor_create(ORT_CL_FLOAT32, shape, 2, values, sizeof values, &tensor));
  return tensor;
}

/* Checks a result, and releases it. */
static void expect_row(ort_cl_tensor* tensor, ort_cl_location location, float first, float second) {
  float got[2];
  ort_cl_tensor_info info;
  ORT_CL_INIT(info);
  OK(ort_cl_tensor_describe(tensor, &info));
  CHECK(info.type == ORT_CL_FLOAT32 && info.location == location && info.elements == 2 && info.bytes == sizeof got);
  CHECK(info.rank == 2 && info.shape[0] == 1 && info.shape[1] == 2);
  OK(ort_cl_tensor_read(tensor, got, sizeof got));
  CHECK(got[0] == first && got[1] == second);
  OK(ort_cl_tensor_release(tensor));
}

static void load_from_memory(void) {
  FILE* file = fopen(MODEL, "rb");
  char* model = malloc(4096);
  CHECK(file && model);
  OK(ort_cl_session_create_from_memory(model, fread(model, 1, 4096, file), NULL, NULL, &session));
  free(model); /* The session has its own copy. */
  fclose(file);
}

static void descriptions(void) {
  ort_cl_value_info info;
  ort_cl_device_info device;
  size_t count;
  char *metadata, *stats;
  int named = 0;
  ORT_CL_INIT(info);
  ORT_CL_INIT(device);
  OK(ort_cl_session_describe(session, ORT_CL_INPUT, 0, &info));
  CHECK(!strcmp(info.name, "x") && !strcmp(info.onnx_type, "tensor(float)") && info.has_shape && info.rank == 2);
  CHECK(info.shape[0] == -1 && !strcmp(info.dim_names[0], "batch") && info.shape[1] == 2);
  OK(ort_cl_session_metadata(session, &metadata));
  CHECK(strstr(metadata, "\"graph_name\":\"example\"") != NULL);
  OK(ort_cl_session_stats(session, &stats));
  OK(ort_cl_device_count(&count));
  for (size_t i = 0; i < count; i++) {
    OK(ort_cl_device_describe(i, &device));
    named |= strstr(stats, device.name) != NULL;
  }
  CHECK(named);
  ort_cl_free(metadata);
  ort_cl_free(stats);
}

static void* run_often(void* first) {
  const float a = *(float*)first;
  for (int b = 0; b < 50; b++) {
    ort_cl_tensor *input = row(a, b), *output = NULL;
    OK(ort_cl_session_run(session, &x, &input, 1, &y, &output, 1, NULL));
    expect_row(output, ORT_CL_HOST, a + 3 * b, 2 * a + 4 * b);
    OK(ort_cl_tensor_release(input));
  }
  CHECK(!strcmp(ort_cl_last_error(), "")); /* The main thread's error is its own. */
  return NULL;
}

static void threads(void) {
  float firsts[] = {1, 2, 3, 4};
  pthread_t running[4];
  REFUSED(ort_cl_device_count(NULL), "NULL");
  for (int i = 0; i < 4; i++) CHECK(pthread_create(&running[i], NULL, run_often, &firsts[i]) == 0);
  for (int i = 0; i < 4; i++) CHECK(pthread_join(running[i], NULL) == 0);
}

static void cancelling_and_writing_in_place(void) {
  float result[2] = {0, 0};
  ort_cl_tensor *input = row(1, 10), *output;
  ort_cl_cancel* cancel;
  OK(ort_cl_tensor_wrap(ORT_CL_FLOAT32, shape, 2, result, sizeof result, &output));
  OK(ort_cl_cancel_create(&cancel));
  OK(ort_cl_cancel_request(cancel));
  CHECK(ort_cl_session_run(session, &x, &input, 1, &y, &output, 1, cancel) == ORT_CL_CANCELLED);
  OK(ort_cl_cancel_reset(cancel));
  OK(ort_cl_session_run(session, &x, &input, 1, &y, &output, 1, cancel));
  CHECK(result[0] == 31 && result[1] == 42);
  OK(ort_cl_cancel_release(cancel) || ort_cl_tensor_release(input) || ort_cl_tensor_release(output));
}

/* Feeds a result back without its leaving the device, and releases each handle as early as it may. */
static void binding_outlives_its_session(void) {
  ort_cl_tensor *host = row(1, 10), *device, *once, *twice;
  ort_cl_binding* binding;
  OK(ort_cl_tensor_upload(session, host, &device));
  OK(ort_cl_tensor_allocate(session, ORT_CL_FLOAT32, shape, 2, &twice));
  OK(ort_cl_binding_create(session, &binding));
  OK(ort_cl_binding_set_input(binding, x, device));
  OK(ort_cl_session_release(session) || ort_cl_tensor_release(host) || ort_cl_tensor_release(device));
  OK(ort_cl_binding_request_output(binding, y, ORT_CL_DEVICE));
  OK(ort_cl_binding_run(binding, NULL));
  OK(ort_cl_binding_output(binding, y, &once));
  OK(ort_cl_binding_set_input(binding, x, once));
  OK(ort_cl_binding_set_output(binding, y, twice));
  OK(ort_cl_binding_run(binding, NULL));
  OK(ort_cl_binding_release(binding));
  expect_row(once, ORT_CL_DEVICE, 31, 42);
  expect_row(twice, ORT_CL_DEVICE, 157, 230);
}

int main(void) {
  load_from_memory();
  descriptions();
  threads();
  cancelling_and_writing_in_place();
  binding_outlives_its_session();
}
