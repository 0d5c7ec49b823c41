/* NULLs, wrong sizes, and handles that are released or of the wrong kind each get an error that names the fault. */
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static const int64_t shape[] = {1, 2};
static float data[2];
static const char *x = "x", *y = "y";
static ort_cl_session* session;
static ort_cl_tensor* tensor;

/* Gives a bad handle to every function that needs one. */
static void use_everywhere(void* bad, const char* says) {
  ort_cl_tensor *result = NULL, *input = bad;
  ort_cl_binding* binding;
  ort_cl_stream* stream;
  ort_cl_tensor_info tensor_info = {.struct_size = sizeof tensor_info};
  ort_cl_value_info value_info = {.struct_size = sizeof value_info};
  ort_cl_generator_config config = {.struct_size = sizeof config};
  ort_cl_sampling sampling = {.struct_size = sizeof sampling};
  char* text;
  void* pointer;
  size_t count;
  int32_t token = 0;

  REFUSED(ort_cl_tensor_allocate(bad, ORT_CL_FLOAT32, shape, 2, &result), says);
  REFUSED(ort_cl_tensor_upload(bad, tensor, &result), says);
  REFUSED(ort_cl_tensor_upload(session, bad, &result), says);
  REFUSED(ort_cl_tensor_wrap_opencl(bad, ORT_CL_FLOAT32, shape, 2, NULL, 0, &result), says);
  REFUSED(ort_cl_tensor_describe(bad, &tensor_info), says);
  REFUSED(ort_cl_tensor_read(bad, data, sizeof data), says);
  REFUSED(ort_cl_tensor_data(bad, &pointer), says);
  REFUSED(ort_cl_tensor_string(bad, 0, &text, NULL), says);
  REFUSED(ort_cl_sequence_item(bad, 0, &result), says);
  REFUSED(ort_cl_cancel_request(bad), says);
  REFUSED(ort_cl_cancel_reset(bad), says);
  REFUSED(ort_cl_session_count(bad, ORT_CL_INPUT, &count), says);
  REFUSED(ort_cl_session_describe(bad, ORT_CL_INPUT, 0, &value_info), says);
  REFUSED(ort_cl_session_metadata(bad, &text), says);
  REFUSED(ort_cl_session_stats(bad, &text), says);
  REFUSED(ort_cl_session_run(bad, &x, &tensor, 1, &y, &result, 1, NULL), says);
  REFUSED(ort_cl_session_run(session, &x, &input, 1, &y, &result, 1, NULL), says);
  REFUSED(ort_cl_binding_create(bad, &binding), says);
  REFUSED(ort_cl_binding_set_input(bad, x, tensor), says);
  REFUSED(ort_cl_binding_set_output(bad, y, tensor), says);
  REFUSED(ort_cl_binding_request_output(bad, y, ORT_CL_HOST), says);
  REFUSED(ort_cl_binding_clear(bad, ORT_CL_INPUT), says);
  REFUSED(ort_cl_binding_run(bad, NULL), says);
  REFUSED(ort_cl_binding_output(bad, y, &result), says);
  REFUSED(ort_cl_generator_describe(bad, &config), says);
  REFUSED(ort_cl_generator_defaults(bad, &sampling), says);
  REFUSED(ort_cl_generator_start(bad, &token, 1, NULL, NULL, &stream), says);
  REFUSED(ort_cl_generator_logits(bad, &token, 1, NULL, 0, NULL, &result), says);
  REFUSED(ort_cl_generator_stats(bad, &text), says);
  REFUSED(ort_cl_stream_next(bad, &token), says);
  CHECK(!result && !binding && !stream && !text && !pointer);

  const ort_cl_status releasing = bad ? ORT_CL_INVALID_ARGUMENT : ORT_CL_OK;
  CHECK(ort_cl_tensor_release(bad) == releasing && ort_cl_cancel_release(bad) == releasing);
  CHECK(ort_cl_session_release(bad) == releasing && ort_cl_binding_release(bad) == releasing);
  CHECK(ort_cl_generator_release(bad) == releasing && ort_cl_stream_release(bad) == releasing);
}

static void bad_handles(void) {
  ort_cl_options* options;
  ort_cl_session* other;
  OK(ort_cl_options_create(&options));
  use_everywhere(NULL, "NULL");
  use_everywhere(options, "wrong kind");
  use_everywhere(data, "isn't a handle");
  REFUSED(ort_cl_options_set(options, "speed", "max"), "valid options are");
  REFUSED(ort_cl_options_set(options, NULL, "gpu"), "name is NULL");
  REFUSED(ort_cl_options_set(options, "device", NULL), "value is NULL");
  REFUSED(ort_cl_options_use_opencl(options, NULL, NULL), "is NULL");
  OK(ort_cl_options_release(options));
  use_everywhere(options, "released");
  REFUSED(ort_cl_options_set(options, "device", "gpu"), "released");
  REFUSED(ort_cl_options_release(options), "released");
  REFUSED(ort_cl_session_create(MODEL, options, &other), "released");
}

static void null_pointers(void) {
  ort_cl_tensor* result = NULL;
  ort_cl_session* other;
  ort_cl_generator* generator;
  const char* no_name = NULL;
  REFUSED(ort_cl_device_count(NULL), "count is NULL");
  REFUSED(ort_cl_device_describe(0, NULL), "info is NULL");
  REFUSED(ort_cl_options_create(NULL), "options is NULL");
  REFUSED(ort_cl_cancel_create(NULL), "cancel is NULL");
  REFUSED(ort_cl_tensor_create(ORT_CL_FLOAT32, shape, 2, data, sizeof data, NULL), "tensor is NULL");
  REFUSED(ort_cl_tensor_create(ORT_CL_FLOAT32, NULL, 2, data, sizeof data, &result), "shape is NULL");
  REFUSED(ort_cl_tensor_wrap(ORT_CL_FLOAT32, shape, 2, NULL, sizeof data, &result), "data is NULL");
  REFUSED(ort_cl_tensor_create_strings(NULL, 0, &no_name, NULL, 1, &result), "a string is NULL");
  REFUSED(ort_cl_tensor_read(tensor, NULL, sizeof data), "data is NULL");
  REFUSED(ort_cl_session_create(NULL, NULL, &other), "path is NULL");
  REFUSED(ort_cl_session_create(MODEL, NULL, NULL), "session is NULL");
  REFUSED(ort_cl_session_create_from_memory(NULL, 8, NULL, NULL, &other), "data is NULL");
  REFUSED(ort_cl_session_stats(session, NULL), "json is NULL");
  REFUSED(ort_cl_session_run(session, NULL, &tensor, 1, &y, &result, 1, NULL), "input_names is NULL");
  REFUSED(ort_cl_session_run(session, &no_name, &tensor, 1, &y, &result, 1, NULL), "name is NULL");
  REFUSED(ort_cl_session_run(session, &x, &tensor, 1, &y, NULL, 1, NULL), "outputs is NULL");
  REFUSED(ort_cl_generator_create(NULL, NULL, NULL, &generator), "path is NULL");
}

static void wrong_sizes(void) {
  const int64_t negative[] = {-1, 2}, huge[] = {1ll << 40, 1ll << 40}, transposed[] = {2, 1};
  ort_cl_tensor *result = NULL, *misshapen;
  ort_cl_device_info device = {.struct_size = 0};
  ort_cl_tensor_info small = {.struct_size = sizeof small - 8};
  ort_cl_value_info large = {.struct_size = sizeof large + 8}, right = {.struct_size = sizeof right};
  REFUSED(ort_cl_device_describe(0, &device), "struct_size is 0");
  REFUSED(ort_cl_tensor_describe(tensor, &small), "struct_size is 40");
  REFUSED(ort_cl_session_describe(session, ORT_CL_INPUT, 0, &large), "struct_size is 64");
  REFUSED(ort_cl_session_describe(session, ORT_CL_INPUT, 1, &right), "out of range");
  REFUSED(ort_cl_session_describe(session, 9, 0, &right), "not a role");
  REFUSED(ort_cl_set_log_level(9), "valid levels");
  REFUSED(ort_cl_tensor_create(ORT_CL_FLOAT32, shape, 2, data, 4, &result), "got 4 bytes");
  REFUSED(ort_cl_tensor_create(ORT_CL_FLOAT32, shape, 2, data, 4096, &result), "got 4096 bytes");
  REFUSED(ort_cl_tensor_create(ORT_CL_FLOAT32, shape, 2, data, (size_t)-1, &result), "length");
  REFUSED(ort_cl_tensor_create(ORT_CL_FLOAT32, shape, (size_t)-1, data, sizeof data, &result), "rank");
  REFUSED(ort_cl_tensor_create(ORT_CL_FLOAT32, negative, 2, NULL, 0, &result), "negative");
  REFUSED(ort_cl_tensor_create(ORT_CL_FLOAT32, huge, 2, NULL, 0, &result), "too many");
  REFUSED(ort_cl_tensor_create(99, shape, 2, NULL, 0, &result), "not an element type");
  REFUSED(ort_cl_tensor_create_strings(shape, 2, &x, NULL, 1, &result), "needs 2");
  REFUSED(ort_cl_tensor_read(tensor, data, 4), "room for 4 bytes");

  OK(ort_cl_tensor_create(ORT_CL_FLOAT32, transposed, 2, NULL, 0, &misshapen));
  REFUSED(ort_cl_session_run(session, &x, &misshapen, 1, &y, &result, 1, NULL), "\"x\"");
  REFUSED(ort_cl_session_run(session, &x, &tensor, 1, &y, &misshapen, 1, NULL), "\"y\"");
  REFUSED(ort_cl_session_run(session, NULL, NULL, 0, &y, &result, 1, NULL), "\"x\"");
  REFUSED(ort_cl_session_run(session, &x, &tensor, 1, &x, &result, 1, NULL), "\"x\"");
  OK(ort_cl_tensor_release(misshapen));
  CHECK(result == NULL);
}

static void bad_models(void) {
  ort_cl_session* other;
  FAILS(ort_cl_session_create("absent.onnx", NULL, &other), ORT_CL_NO_SUCH_FILE, "absent.onnx");
  FAILS(ort_cl_session_create_from_memory("<html>", 6, NULL, NULL, &other), ORT_CL_INVALID_PROTOBUF, "web page");
}

static void forked_child(void) {
  int outcome;
  const pid_t child = fork();
  if (child == 0) _exit(ort_cl_session_release(session) != ORT_CL_FAIL || !strstr(ort_cl_last_error(), "spawn"));
  CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
}

int main(void) {
  OK(ort_cl_session_create(MODEL, NULL, &session));
  OK(ort_cl_tensor_wrap(ORT_CL_FLOAT32, shape, 2, data, sizeof data, &tensor));
  bad_handles();
  null_pointers();
  wrong_sizes();
  bad_models();
  forked_child();
  OK(ort_cl_tensor_release(tensor));
  OK(ort_cl_session_release(session));
}
