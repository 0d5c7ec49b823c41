/* Generated from include/ort_cl.h by `go test ./internal/bindings -update`. Do not edit. */
#include "_cgo_export.h"
#include "enter.h"

ort_cl_status ort_cl_set_log_level(ort_cl_log_level level) {
  return ENTER(goSetLogLevel(level));
}

ort_cl_status ort_cl_device_count(size_t* count) {
  return ENTER(goDeviceCount(count));
}

ort_cl_status ort_cl_device_describe(size_t index, ort_cl_device_info* info) {
  return ENTER(goDeviceDescribe(index, info));
}

ort_cl_status ort_cl_device_report(ort_cl_options* options, int32_t self_test, char** json) {
  return ENTER(goDeviceReport(options, self_test, json));
}

ort_cl_status ort_cl_options_create(ort_cl_options** options) {
  return ENTER(goOptionsCreate(options));
}

ort_cl_status ort_cl_options_set(ort_cl_options* options, const char* name, const char* value) {
  return ENTER(goOptionsSet(options, name, value));
}

ort_cl_status ort_cl_options_set_initializer(ort_cl_options* options, const char* name, ort_cl_tensor* tensor) {
  return ENTER(goOptionsSetInitializer(options, name, tensor));
}

ort_cl_status ort_cl_options_use_opencl(ort_cl_options* options, void* context, void* queue) {
  return ENTER(goOptionsUseOpenCL(options, context, queue));
}

ort_cl_status ort_cl_options_release(ort_cl_options* options) {
  return ENTER(goOptionsRelease(options));
}

ort_cl_status ort_cl_tensor_create(ort_cl_type type, const int64_t* shape, size_t rank, const void* data, size_t bytes, ort_cl_tensor** tensor) {
  return ENTER(goTensorCreate(type, shape, rank, data, bytes, tensor));
}

ort_cl_status ort_cl_tensor_wrap(ort_cl_type type, const int64_t* shape, size_t rank, void* data, size_t bytes, ort_cl_tensor** tensor) {
  return ENTER(goTensorWrap(type, shape, rank, data, bytes, tensor));
}

ort_cl_status ort_cl_tensor_create_strings(const int64_t* shape, size_t rank, const char* const* strings, const size_t* lengths, size_t count, ort_cl_tensor** tensor) {
  return ENTER(goTensorCreateStrings(shape, rank, strings, lengths, count, tensor));
}

ort_cl_status ort_cl_tensor_allocate(ort_cl_session* session, ort_cl_type type, const int64_t* shape, size_t rank, ort_cl_tensor** tensor) {
  return ENTER(goTensorAllocate(session, type, shape, rank, tensor));
}

ort_cl_status ort_cl_tensor_upload(ort_cl_session* session, ort_cl_tensor* host, ort_cl_tensor** tensor) {
  return ENTER(goTensorUpload(session, host, tensor));
}

ort_cl_status ort_cl_tensor_upload_to(ort_cl_options* options, ort_cl_tensor* host, ort_cl_tensor** tensor) {
  return ENTER(goTensorUploadTo(options, host, tensor));
}

ort_cl_status ort_cl_tensor_wrap_opencl(ort_cl_session* session, ort_cl_type type, const int64_t* shape, size_t rank, void* memory, size_t offset, ort_cl_tensor** tensor) {
  return ENTER(goTensorWrapOpenCL(session, type, shape, rank, memory, offset, tensor));
}

ort_cl_status ort_cl_tensor_describe(ort_cl_tensor* tensor, ort_cl_tensor_info* info) {
  return ENTER(goTensorDescribe(tensor, info));
}

ort_cl_status ort_cl_tensor_read(ort_cl_tensor* tensor, void* data, size_t bytes) {
  return ENTER(goTensorRead(tensor, data, bytes));
}

ort_cl_status ort_cl_tensor_write(ort_cl_tensor* tensor, const void* data, size_t bytes) {
  return ENTER(goTensorWrite(tensor, data, bytes));
}

ort_cl_status ort_cl_tensor_data(ort_cl_tensor* tensor, void** data) {
  return ENTER(goTensorData(tensor, data));
}

ort_cl_status ort_cl_tensor_string(ort_cl_tensor* tensor, size_t index, char** text, size_t* length) {
  return ENTER(goTensorString(tensor, index, text, length));
}

ort_cl_status ort_cl_sequence_create(ort_cl_tensor* const* items, size_t count, ort_cl_tensor** sequence) {
  return ENTER(goSequenceCreate(items, count, sequence));
}

ort_cl_status ort_cl_sequence_item(ort_cl_tensor* sequence, size_t index, ort_cl_tensor** item) {
  return ENTER(goSequenceItem(sequence, index, item));
}

ort_cl_status ort_cl_tensor_release(ort_cl_tensor* tensor) {
  return ENTER(goTensorRelease(tensor));
}

ort_cl_status ort_cl_cancel_create(ort_cl_cancel** cancel) {
  return ENTER(goCancelCreate(cancel));
}

ort_cl_status ort_cl_cancel_request(ort_cl_cancel* cancel) {
  return ENTER(goCancelRequest(cancel));
}

ort_cl_status ort_cl_cancel_reset(ort_cl_cancel* cancel) {
  return ENTER(goCancelReset(cancel));
}

ort_cl_status ort_cl_cancel_release(ort_cl_cancel* cancel) {
  return ENTER(goCancelRelease(cancel));
}

ort_cl_status ort_cl_session_create(const char* path, ort_cl_options* options, ort_cl_session** session) {
  return ENTER(goSessionCreate(path, options, session));
}

ort_cl_status ort_cl_session_create_from_memory(const void* data, size_t bytes, const char* external_dir, ort_cl_options* options, ort_cl_session** session) {
  return ENTER(goSessionCreateFromMemory(data, bytes, external_dir, options, session));
}

ort_cl_status ort_cl_model_files(const char* path, char** json) {
  return ENTER(goModelFiles(path, json));
}

ort_cl_status ort_cl_session_count(ort_cl_session* session, ort_cl_role role, size_t* count) {
  return ENTER(goSessionCount(session, role, count));
}

ort_cl_status ort_cl_session_describe(ort_cl_session* session, ort_cl_role role, size_t index, ort_cl_value_info* info) {
  return ENTER(goSessionDescribe(session, role, index, info));
}

ort_cl_status ort_cl_session_metadata(ort_cl_session* session, char** json) {
  return ENTER(goSessionMetadata(session, json));
}

ort_cl_status ort_cl_session_stats(ort_cl_session* session, char** json) {
  return ENTER(goSessionStats(session, json));
}

ort_cl_status ort_cl_session_run(ort_cl_session* session, const char* const* input_names, ort_cl_tensor* const* inputs, size_t input_count, const char* const* output_names, ort_cl_tensor** outputs, size_t output_count, ort_cl_cancel* cancel) {
  return ENTER(goSessionRun(session, input_names, inputs, input_count, output_names, outputs, output_count, cancel));
}

ort_cl_status ort_cl_session_rows_are_independent(ort_cl_session* session, const char* const* input_names, ort_cl_tensor* const* inputs, size_t count, int32_t* independent) {
  return ENTER(goSessionRowsAreIndependent(session, input_names, inputs, count, independent));
}

ort_cl_status ort_cl_session_release(ort_cl_session* session) {
  return ENTER(goSessionRelease(session));
}

ort_cl_status ort_cl_binding_create(ort_cl_session* session, ort_cl_binding** binding) {
  return ENTER(goBindingCreate(session, binding));
}

ort_cl_status ort_cl_binding_set_input(ort_cl_binding* binding, const char* name, ort_cl_tensor* tensor) {
  return ENTER(goBindingSetInput(binding, name, tensor));
}

ort_cl_status ort_cl_binding_set_output(ort_cl_binding* binding, const char* name, ort_cl_tensor* tensor) {
  return ENTER(goBindingSetOutput(binding, name, tensor));
}

ort_cl_status ort_cl_binding_request_output(ort_cl_binding* binding, const char* name, ort_cl_location location) {
  return ENTER(goBindingRequestOutput(binding, name, location));
}

ort_cl_status ort_cl_binding_clear(ort_cl_binding* binding, ort_cl_role role) {
  return ENTER(goBindingClear(binding, role));
}

ort_cl_status ort_cl_binding_run(ort_cl_binding* binding, ort_cl_cancel* cancel) {
  return ENTER(goBindingRun(binding, cancel));
}

ort_cl_status ort_cl_binding_output(ort_cl_binding* binding, const char* name, ort_cl_tensor** tensor) {
  return ENTER(goBindingOutput(binding, name, tensor));
}

ort_cl_status ort_cl_binding_release(ort_cl_binding* binding) {
  return ENTER(goBindingRelease(binding));
}

ort_cl_status ort_cl_model_select(const char* const* names, size_t count, const ort_cl_model_choice* choice, char** json) {
  return ENTER(goModelSelect(names, count, choice, json));
}

ort_cl_status ort_cl_model_describe(const char* path, const ort_cl_model_choice* choice, char** json) {
  return ENTER(goModelDescribe(path, choice, json));
}

ort_cl_status ort_cl_model_convert(const char* source, const char* out, const ort_cl_model_choice* choice, const ort_cl_conversion* conversion, ort_cl_options* options, ort_cl_cancel* cancel) {
  return ENTER(goModelConvert(source, out, choice, conversion, options, cancel));
}

ort_cl_status ort_cl_generator_create(const char* path, ort_cl_options* options, const ort_cl_generator_config* config, ort_cl_generator** generator) {
  return ENTER(goGeneratorCreate(path, options, config, generator));
}

ort_cl_status ort_cl_generator_create_chosen(const char* path, const ort_cl_model_choice* choice, ort_cl_options* options, const ort_cl_generator_config* config, ort_cl_cancel* cancel, ort_cl_generator** generator) {
  return ENTER(goGeneratorCreateChosen(path, choice, options, config, cancel, generator));
}

ort_cl_status ort_cl_generator_describe(ort_cl_generator* generator, ort_cl_generator_config* config) {
  return ENTER(goGeneratorDescribe(generator, config));
}

ort_cl_status ort_cl_generator_defaults(ort_cl_generator* generator, ort_cl_sampling* sampling) {
  return ENTER(goGeneratorDefaults(generator, sampling));
}

ort_cl_status ort_cl_generator_warm_up(ort_cl_generator* generator, ort_cl_cancel* cancel) {
  return ENTER(goGeneratorWarmUp(generator, cancel));
}

ort_cl_status ort_cl_generator_start(ort_cl_generator* generator, const int32_t* prompt, size_t prompt_count, const ort_cl_sampling* sampling, ort_cl_cancel* cancel, ort_cl_stream** stream) {
  return ENTER(goGeneratorStart(generator, prompt, prompt_count, sampling, cancel, stream));
}

ort_cl_status ort_cl_generator_start_batch(ort_cl_generator* generator, const int32_t* const* prompts, const size_t* lengths, size_t count, const ort_cl_sampling* sampling, ort_cl_cancel* cancel, ort_cl_stream** stream) {
  return ENTER(goGeneratorStartBatch(generator, prompts, lengths, count, sampling, cancel, stream));
}

ort_cl_status ort_cl_generator_logits(ort_cl_generator* generator, const int32_t* prompt, size_t prompt_count, const int32_t* steps, size_t step_count, ort_cl_cancel* cancel, ort_cl_tensor** logits) {
  return ENTER(goGeneratorLogits(generator, prompt, prompt_count, steps, step_count, cancel, logits));
}

ort_cl_status ort_cl_generator_stats(ort_cl_generator* generator, char** json) {
  return ENTER(goGeneratorStats(generator, json));
}

ort_cl_status ort_cl_generator_release(ort_cl_generator* generator) {
  return ENTER(goGeneratorRelease(generator));
}

ort_cl_status ort_cl_stream_next(ort_cl_stream* stream, int32_t* token) {
  return ENTER(goStreamNext(stream, token));
}

ort_cl_status ort_cl_stream_next_batch(ort_cl_stream* stream, int32_t* tokens, size_t count) {
  return ENTER(goStreamNextBatch(stream, tokens, count));
}

ort_cl_status ort_cl_stream_of_prompt(ort_cl_stream* batch, size_t index, ort_cl_stream** stream) {
  return ENTER(goStreamOfPrompt(batch, index, stream));
}

ort_cl_status ort_cl_stream_read(ort_cl_stream* stream, int32_t* tokens, size_t capacity, size_t* count) {
  return ENTER(goStreamRead(stream, tokens, capacity, count));
}

ort_cl_status ort_cl_stream_finish_reason(ort_cl_stream* stream, ort_cl_finish_reason* reason) {
  return ENTER(goStreamFinishReason(stream, reason));
}

ort_cl_status ort_cl_stream_reused(ort_cl_stream* stream, size_t* count) {
  return ENTER(goStreamReused(stream, count));
}

ort_cl_status ort_cl_stream_logprobs(ort_cl_stream* stream, size_t index, ort_cl_logprob* logprobs, size_t capacity, size_t* count) {
  return ENTER(goStreamLogprobs(stream, index, logprobs, capacity, count));
}

ort_cl_status ort_cl_stream_allow(ort_cl_stream* stream, const uint32_t* mask, size_t words) {
  return ENTER(goStreamAllow(stream, mask, words));
}

ort_cl_status ort_cl_stream_release(ort_cl_stream* stream) {
  return ENTER(goStreamRelease(stream));
}
