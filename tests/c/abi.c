/* What compiled programs rely on, on 64-bit systems. Add to this file as the API grows; changing a line breaks them. */
#include <opencl_provider_factory.h>

#include "check.h"

/* A declaration that disagrees with the header's doesn't compile. */
const char* ort_cl_version(void);
uint32_t ort_cl_api_version(void);
const char* ort_cl_last_error(void);
void ort_cl_free(char*);
void ort_cl_wait_for_calls(void);
int32_t ort_cl_set_log_level(int32_t);
int32_t ort_cl_device_count(size_t*);
int32_t ort_cl_device_describe(size_t, ort_cl_device_info*);
int32_t ort_cl_device_report(ort_cl_options*, int32_t, char**);
int32_t ort_cl_options_create(ort_cl_options**);
int32_t ort_cl_options_set(ort_cl_options*, const char*, const char*);
int32_t ort_cl_options_use_opencl(ort_cl_options*, void*, void*);
int32_t ort_cl_options_set_initializer(ort_cl_options*, const char*, ort_cl_tensor*);
int32_t ort_cl_options_release(ort_cl_options*);
int32_t ort_cl_tensor_create(int32_t, const int64_t*, size_t, const void*, size_t, ort_cl_tensor**);
int32_t ort_cl_tensor_wrap(int32_t, const int64_t*, size_t, void*, size_t, ort_cl_tensor**);
int32_t ort_cl_tensor_create_strings(const int64_t*, size_t, const char* const*, const size_t*, size_t,
                                     ort_cl_tensor**);
int32_t ort_cl_tensor_allocate(ort_cl_session*, int32_t, const int64_t*, size_t, ort_cl_tensor**);
int32_t ort_cl_tensor_upload(ort_cl_session*, ort_cl_tensor*, ort_cl_tensor**);
int32_t ort_cl_tensor_upload_to(ort_cl_options*, ort_cl_tensor*, ort_cl_tensor**);
int32_t ort_cl_tensor_wrap_opencl(ort_cl_session*, int32_t, const int64_t*, size_t, void*, size_t, ort_cl_tensor**);
int32_t ort_cl_tensor_describe(ort_cl_tensor*, ort_cl_tensor_info*);
int32_t ort_cl_tensor_read(ort_cl_tensor*, void*, size_t);
int32_t ort_cl_tensor_write(ort_cl_tensor*, const void*, size_t);
int32_t ort_cl_tensor_data(ort_cl_tensor*, void**);
int32_t ort_cl_tensor_string(ort_cl_tensor*, size_t, char**, size_t*);
int32_t ort_cl_sequence_create(ort_cl_tensor* const*, size_t, ort_cl_tensor**);
int32_t ort_cl_sequence_item(ort_cl_tensor*, size_t, ort_cl_tensor**);
int32_t ort_cl_tensor_release(ort_cl_tensor*);
int32_t ort_cl_cancel_create(ort_cl_cancel**);
int32_t ort_cl_cancel_request(ort_cl_cancel*);
int32_t ort_cl_cancel_reset(ort_cl_cancel*);
int32_t ort_cl_cancel_release(ort_cl_cancel*);
int32_t ort_cl_session_create(const char*, ort_cl_options*, ort_cl_session**);
int32_t ort_cl_session_create_from_memory(const void*, size_t, const char*, ort_cl_options*, ort_cl_session**);
int32_t ort_cl_session_count(ort_cl_session*, int32_t, size_t*);
int32_t ort_cl_session_describe(ort_cl_session*, int32_t, size_t, ort_cl_value_info*);
int32_t ort_cl_session_metadata(ort_cl_session*, char**);
int32_t ort_cl_session_stats(ort_cl_session*, char**);
int32_t ort_cl_session_run(ort_cl_session*, const char* const*, ort_cl_tensor* const*, size_t, const char* const*,
                           ort_cl_tensor**, size_t, ort_cl_cancel*);
int32_t ort_cl_session_rows_are_independent(ort_cl_session*, const char* const*, ort_cl_tensor* const*, size_t,
                                            int32_t*);
int32_t ort_cl_session_release(ort_cl_session*);
int32_t ort_cl_binding_create(ort_cl_session*, ort_cl_binding**);
int32_t ort_cl_binding_set_input(ort_cl_binding*, const char*, ort_cl_tensor*);
int32_t ort_cl_binding_set_output(ort_cl_binding*, const char*, ort_cl_tensor*);
int32_t ort_cl_binding_request_output(ort_cl_binding*, const char*, int32_t);
int32_t ort_cl_binding_clear(ort_cl_binding*, int32_t);
int32_t ort_cl_binding_run(ort_cl_binding*, ort_cl_cancel*);
int32_t ort_cl_binding_output(ort_cl_binding*, const char*, ort_cl_tensor**);
int32_t ort_cl_binding_release(ort_cl_binding*);
int32_t ort_cl_generator_create(const char*, ort_cl_options*, const ort_cl_generator_config*, ort_cl_generator**);
int32_t ort_cl_generator_create_chosen(const char*, const ort_cl_model_choice*, ort_cl_options*,
                                       const ort_cl_generator_config*, ort_cl_cancel*, ort_cl_generator**);
int32_t ort_cl_model_select(const char* const*, size_t, const ort_cl_model_choice*, char**);
int32_t ort_cl_model_describe(const char*, const ort_cl_model_choice*, char**);
int32_t ort_cl_model_convert(const char*, const char*, const ort_cl_model_choice*, const ort_cl_conversion*,
                             ort_cl_options*, ort_cl_cancel*);
int32_t ort_cl_generator_describe(ort_cl_generator*, ort_cl_generator_config*);
int32_t ort_cl_generator_defaults(ort_cl_generator*, ort_cl_sampling*);
int32_t ort_cl_generator_start(ort_cl_generator*, const int32_t*, size_t, const ort_cl_sampling*, ort_cl_cancel*,
                               ort_cl_stream**);
int32_t ort_cl_generator_logits(ort_cl_generator*, const int32_t*, size_t, const int32_t*, size_t, ort_cl_cancel*,
                                ort_cl_tensor**);
int32_t ort_cl_generator_stats(ort_cl_generator*, char**);
int32_t ort_cl_generator_release(ort_cl_generator*);
int32_t ort_cl_stream_next(ort_cl_stream*, int32_t*);
int32_t ort_cl_stream_release(ort_cl_stream*);
int32_t ort_cl_generator_start_batch(ort_cl_generator*, const int32_t* const*, const size_t*, size_t,
                                     const ort_cl_sampling*, ort_cl_cancel*, ort_cl_stream**);
int32_t ort_cl_stream_next_batch(ort_cl_stream*, int32_t*, size_t);
int32_t ort_cl_generator_warm_up(ort_cl_generator*, ort_cl_cancel*);
int32_t ort_cl_stream_of_prompt(ort_cl_stream*, size_t, ort_cl_stream**);
int32_t ort_cl_stream_read(ort_cl_stream*, int32_t*, size_t, size_t*);
int32_t ort_cl_stream_finish_reason(ort_cl_stream*, int32_t*);
int32_t ort_cl_stream_reused(ort_cl_stream*, size_t*);
int32_t ort_cl_stream_logprobs(ort_cl_stream*, size_t, ort_cl_logprob*, size_t, size_t*);
int32_t ort_cl_stream_allow(ort_cl_stream*, const uint32_t*, size_t);
int32_t ort_cl_model_files(const char*, char**);
struct OrtStatus* OrtSessionOptionsAppendExecutionProvider_OpenCL(struct OrtSessionOptions*, int, int);

#define PIN(condition) _Static_assert(condition, #condition)
#define AT(field, offset, bytes) (offsetof(STRUCT, field) == (offset) && sizeof(((STRUCT*)0)->field) == (bytes))

#define STRUCT ort_cl_device_info
PIN(sizeof(STRUCT) == 112 && AT(struct_size, 0, 8) && AT(name, 8, 8) && AT(vendor, 16, 8) && AT(platform, 24, 8));
PIN(AT(driver, 32, 8) && AT(version, 40, 8) && AT(uuid, 48, 8) && AT(type, 56, 8) && AT(extensions, 64, 8));
PIN(AT(global_memory, 72, 8) && AT(max_alloc, 80, 8) && AT(local_memory, 88, 8) && AT(compute_units, 96, 4));
PIN(AT(max_work_group, 100, 4) && AT(compute_capability, 104, 4) && AT(has_images, 108, 4));
#undef STRUCT
#define STRUCT ort_cl_tensor_info
PIN(sizeof(STRUCT) == 48 && AT(struct_size, 0, 8) && AT(type, 8, 4) && AT(location, 12, 4) && AT(rank, 16, 8));
PIN(AT(shape, 24, 8) && AT(elements, 32, 8) && AT(bytes, 40, 8));
#undef STRUCT
#define STRUCT ort_cl_value_info
PIN(sizeof(STRUCT) == 56 && AT(struct_size, 0, 8) && AT(name, 8, 8) && AT(onnx_type, 16, 8) && AT(type, 24, 4));
PIN(AT(has_shape, 28, 4) && AT(rank, 32, 8) && AT(shape, 40, 8) && AT(dim_names, 48, 8));
#undef STRUCT
#define STRUCT ort_cl_model_choice
PIN(sizeof(STRUCT) == 32 && AT(struct_size, 0, 8) && AT(variant, 8, 8) && AT(precision, 16, 8) && AT(adapter, 24, 8));
#undef STRUCT
#define STRUCT ort_cl_conversion
PIN(sizeof(STRUCT) == 40 && AT(struct_size, 0, 8) && AT(calibration, 8, 8) && AT(calibration_count, 16, 8));
PIN(AT(seed, 24, 8) && AT(random_weights, 32, 4));
#undef STRUCT
#define STRUCT ort_cl_generator_config
PIN(sizeof(STRUCT) == 48 && AT(struct_size, 0, 8) && AT(config_dir, 8, 8) && AT(draft_choice, 40, 8));
PIN(AT(head_size, 16, 4) && AT(context_length, 20, 4) && AT(draft, 24, 8) && AT(speculate, 32, 4));
#undef STRUCT
#define STRUCT ort_cl_sampling
PIN(sizeof(STRUCT) == 112 && AT(struct_size, 0, 8) && AT(max_new_tokens, 8, 4) && AT(top_k, 12, 4));
PIN(AT(temperature, 16, 4) && AT(top_p, 20, 4) && AT(repetition_penalty, 24, 4) && AT(seed, 32, 8));
PIN(AT(end_tokens, 40, 8) && AT(end_token_count, 48, 8) && AT(bias_tokens, 56, 8) && AT(bias_values, 64, 8));
PIN(AT(bias_count, 72, 8) && AT(min_p, 80, 4) && AT(presence_penalty, 84, 4) && AT(frequency_penalty, 88, 4));
PIN(AT(max_length, 92, 4) && AT(random_seed, 96, 4) && AT(logprobs, 100, 4) && AT(alternatives, 104, 4));
PIN(AT(constrained, 108, 4));
#undef STRUCT
#define STRUCT ort_cl_logprob
PIN(sizeof(STRUCT) == 8 && AT(token, 0, 4) && AT(value, 4, 4));

PIN(ORT_CL_END_OF_STREAM == -1 && ORT_CL_SEQUENCE == -1 && ORT_CL_NONE == -2);

/* Each list counts from 0. */
#define NUMBERED(...)                                                                      \
  do {                                                                                     \
    const int values[] = {__VA_ARGS__};                                                    \
    for (int i = 0; i < (int)(sizeof values / sizeof *values); i++) CHECK(values[i] == i); \
  } while (0)

int main(void) {
  NUMBERED(ORT_CL_OK, ORT_CL_FAIL, ORT_CL_INVALID_ARGUMENT, ORT_CL_NO_SUCH_FILE, ORT_CL_INVALID_PROTOBUF,
           ORT_CL_INVALID_GRAPH, ORT_CL_NOT_IMPLEMENTED, ORT_CL_NO_DEVICE, ORT_CL_OUT_OF_MEMORY, ORT_CL_DEVICE_ERROR,
           ORT_CL_CANCELLED);
  NUMBERED(ORT_CL_LOG_DEBUG, ORT_CL_LOG_INFO, ORT_CL_LOG_WARNING, ORT_CL_LOG_ERROR, ORT_CL_LOG_OFF);
  NUMBERED(ORT_CL_UNDEFINED, ORT_CL_FLOAT32, ORT_CL_UINT8, ORT_CL_INT8, ORT_CL_UINT16, ORT_CL_INT16, ORT_CL_INT32,
           ORT_CL_INT64, ORT_CL_STRING, ORT_CL_BOOL, ORT_CL_FLOAT16, ORT_CL_FLOAT64, ORT_CL_UINT32, ORT_CL_UINT64,
           ORT_CL_COMPLEX64, ORT_CL_COMPLEX128, ORT_CL_BFLOAT16, ORT_CL_FLOAT8_E4M3FN, ORT_CL_FLOAT8_E4M3FNUZ,
           ORT_CL_FLOAT8_E5M2, ORT_CL_FLOAT8_E5M2FNUZ, ORT_CL_UINT4, ORT_CL_INT4, ORT_CL_FLOAT4_E2M1,
           ORT_CL_FLOAT8_E8M0, ORT_CL_UINT2, ORT_CL_INT2);
  NUMBERED(ORT_CL_UNFINISHED, ORT_CL_FINISH_STOP, ORT_CL_FINISH_LENGTH);
  NUMBERED(ORT_CL_HOST, ORT_CL_DEVICE);
  NUMBERED(ORT_CL_INPUT, ORT_CL_OUTPUT, ORT_CL_OVERRIDABLE_INITIALIZER);
  CHECK(ort_cl_api_version() == ORT_CL_API_VERSION);
}
