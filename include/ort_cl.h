/* ort_cl runs ONNX models on OpenCL devices. This is its C API; ort_cl.hpp wraps it for C++.
 *
 * These rules hold for every function, unless its comment says otherwise.
 *
 * Errors. A function returns ORT_CL_OK or an error's code, and ort_cl_last_error() has the message. After an error,
 * a handle or string that the function would have returned is NULL.
 *
 * Ownership. Arguments are borrowed until the call returns. A returned handle is the caller's, to be released once by
 * its ort_cl_..._release. Handles may be released in any order: each keeps alive whatever it needs. A handle that is
 * NULL, released or of the wrong kind gets ORT_CL_INVALID_ARGUMENT, but releasing NULL does nothing.
 *
 * Threads. Any thread may call any function, on any handle, at any time. Releasing a handle that another thread is
 * using takes effect when that call returns. Only a tensor's elements are unprotected: don't use them while a run
 * writes them.
 *
 * Structs. Set struct_size to sizeof the struct, as ORT_CL_INIT does, so that later versions can add fields.
 *
 * Text is UTF-8. A process forked after this library was loaded gets ORT_CL_FAIL from every call.
 */
#ifndef ORT_CL_H
#define ORT_CL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when the API grows. A program works with any library whose ort_cl_api_version() is at least this. */
#define ORT_CL_API_VERSION 2

/* Clears a struct and sets its size: ort_cl_sampling sampling; ORT_CL_INIT(sampling); */
#define ORT_CL_INIT(variable)                                                     \
  do {                                                                            \
    size_t ort_cl_byte;                                                           \
    for (ort_cl_byte = 0; ort_cl_byte < sizeof(variable); ort_cl_byte++)          \
      ((unsigned char*)&(variable))[ort_cl_byte] = 0;                             \
    (variable).struct_size = sizeof(variable);                                    \
  } while (0)

typedef struct ort_cl_options ort_cl_options;
typedef struct ort_cl_session ort_cl_session;
typedef struct ort_cl_tensor ort_cl_tensor;
typedef struct ort_cl_binding ort_cl_binding;
typedef struct ort_cl_cancel ort_cl_cancel;
typedef struct ort_cl_generator ort_cl_generator;
typedef struct ort_cl_stream ort_cl_stream;

/* ---- The library ---- */

typedef int32_t ort_cl_status;
enum {
  ORT_CL_OK = 0,
  ORT_CL_FAIL = 1,
  ORT_CL_INVALID_ARGUMENT = 2,
  ORT_CL_NO_SUCH_FILE = 3,
  ORT_CL_INVALID_PROTOBUF = 4,
  ORT_CL_INVALID_GRAPH = 5,
  ORT_CL_NOT_IMPLEMENTED = 6,
  ORT_CL_NO_DEVICE = 7,
  ORT_CL_OUT_OF_MEMORY = 8,
  ORT_CL_DEVICE_ERROR = 9,
  ORT_CL_CANCELLED = 10
};

typedef int32_t ort_cl_log_level;
enum { ORT_CL_LOG_DEBUG = 0, ORT_CL_LOG_INFO = 1, ORT_CL_LOG_WARNING = 2, ORT_CL_LOG_ERROR = 3, ORT_CL_LOG_OFF = 4 };

/* The library's version, such as "0.1.0". The string is static. */
const char* ort_cl_version(void);

/* The ORT_CL_API_VERSION that the library was built with. */
uint32_t ort_cl_api_version(void);

/* The message of this thread's last error, or "". It is valid until this thread's next error. */
const char* ort_cl_last_error(void);

/* Frees a string that was returned through a char**. NULL is allowed. */
void ort_cl_free(char* text);

/* Waits, for about ten seconds at most, until no thread is in this library. Call it before exiting with threads that
 * can't be joined: a driver may crash if exit() destroys it while it is compiling. It waits as long again for
 * what cancelled calls have left behind. */
void ort_cl_wait_for_calls(void);

/* Hides messages below a level, for the whole process. The log goes to standard error. */
ort_cl_status ort_cl_set_log_level(ort_cl_log_level level);

/* ---- Devices ---- */

/* The strings last as long as the process. Sizes are in bytes. */
typedef struct ort_cl_device_info {
  size_t struct_size;
  const char* name;
  const char* vendor;
  const char* platform;
  const char* driver;
  const char* version;
  const char* uuid;       /* "" if the driver has none */
  const char* type;       /* "gpu", "cpu" or "accelerator" */
  const char* extensions; /* separated by spaces */
  uint64_t global_memory;
  uint64_t max_alloc;
  uint64_t local_memory;
  uint32_t compute_units;
  uint32_t max_work_group;
  uint32_t compute_capability; /* NVIDIA's major * 10 + minor, or 0 */
  int32_t has_images;
} ort_cl_device_info;

/* Counts the devices. With none it returns ORT_CL_NO_DEVICE, and the message says what to install. */
ort_cl_status ort_cl_device_count(size_t* count);

/* Describes a device. The index is the one that the option "device" takes. */
ort_cl_status ort_cl_device_describe(size_t index, ort_cl_device_info* info);

/* Returns a JSON object with the capabilities, overlays and quirks of the device that the options, or NULL, choose. If
 * self_test isn't 0 it builds and runs every kind of kernel, and adds checks and rates. Pass it to ort_cl_free. */
ort_cl_status ort_cl_device_report(ort_cl_options* options, int32_t self_test, char** json);

/* ---- Options ---- */

ort_cl_status ort_cl_options_create(ort_cl_options** options);

/* Sets an option, such as "device" to "gpu". An unknown name or value is an error that lists the valid ones. */
ort_cl_status ort_cl_options_set(ort_cl_options* options, const char* name, const char* value);

/* Has sessions that are made from these options use a copy of a tensor, in place of the model's initialiser of that
 * name, type and shape. The options keep the tensor alive. A name that a model lacks gets a warning. */
ort_cl_status ort_cl_options_set_initializer(ort_cl_options* options, const char* name, ort_cl_tensor* tensor);

/* Has models run in the program's own cl_context, taking their turn on an in-order cl_command_queue. The queue decides
 * the device. Both must be valid when a session or generator is made from these options; it then retains them. */
ort_cl_status ort_cl_options_use_opencl(ort_cl_options* options, void* context, void* queue);

ort_cl_status ort_cl_options_release(ort_cl_options* options);

/* ---- Tensors ---- */

/* The numbers are ONNX's. Elements of fewer than 8 bits are packed from the low bits up. */
typedef int32_t ort_cl_type;
enum {
  ORT_CL_NONE = -2,     /* an optional output that is empty. One that holds a value is that value */
  ORT_CL_SEQUENCE = -1, /* a sequence of tensors */
  ORT_CL_UNDEFINED = 0,
  ORT_CL_FLOAT32 = 1,
  ORT_CL_UINT8 = 2,
  ORT_CL_INT8 = 3,
  ORT_CL_UINT16 = 4,
  ORT_CL_INT16 = 5,
  ORT_CL_INT32 = 6,
  ORT_CL_INT64 = 7,
  ORT_CL_STRING = 8,
  ORT_CL_BOOL = 9,
  ORT_CL_FLOAT16 = 10,
  ORT_CL_FLOAT64 = 11,
  ORT_CL_UINT32 = 12,
  ORT_CL_UINT64 = 13,
  ORT_CL_COMPLEX64 = 14,
  ORT_CL_COMPLEX128 = 15,
  ORT_CL_BFLOAT16 = 16,
  ORT_CL_FLOAT8_E4M3FN = 17,
  ORT_CL_FLOAT8_E4M3FNUZ = 18,
  ORT_CL_FLOAT8_E5M2 = 19,
  ORT_CL_FLOAT8_E5M2FNUZ = 20,
  ORT_CL_UINT4 = 21,
  ORT_CL_INT4 = 22,
  ORT_CL_FLOAT4_E2M1 = 23,
  ORT_CL_FLOAT8_E8M0 = 24,
  ORT_CL_UINT2 = 25,
  ORT_CL_INT2 = 26
};

typedef int32_t ort_cl_location;
enum { ORT_CL_HOST = 0, ORT_CL_DEVICE = 1 };

typedef struct ort_cl_tensor_info {
  size_t struct_size;
  ort_cl_type type;
  ort_cl_location location;
  size_t rank;
  const int64_t* shape; /* valid until the tensor is released */
  size_t elements;      /* or a sequence's items */
  size_t bytes; /* 0 for strings */
} ort_cl_tensor_info;

/* Makes a dense row-major host tensor from a copy of data. bytes must be its exact size. With data NULL and bytes 0
 * it holds zeros. */
ort_cl_status ort_cl_tensor_create(ort_cl_type type, const int64_t* shape, size_t rank, const void* data, size_t bytes,
                                   ort_cl_tensor** tensor);

/* Makes a host tensor over the caller's memory, without copying. The memory must outlive the tensor, and any binding
 * that holds it. It is written only by ort_cl_tensor_write, or if the tensor is given as an output. */
ort_cl_status ort_cl_tensor_wrap(ort_cl_type type, const int64_t* shape, size_t rank, void* data, size_t bytes,
                                 ort_cl_tensor** tensor);

/* Makes a host tensor from copies of count strings. lengths may be NULL if each string ends at its first NUL. */
ort_cl_status ort_cl_tensor_create_strings(const int64_t* shape, size_t rank, const char* const* strings,
                                           const size_t* lengths, size_t count, ort_cl_tensor** tensor);

/* Makes a tensor on a session's device, for a run to write. A device tensor belongs to its device: every session there
 * uses it as it is, and one elsewhere copies it through the host. */
ort_cl_status ort_cl_tensor_allocate(ort_cl_session* session, ort_cl_type type, const int64_t* shape, size_t rank,
                                     ort_cl_tensor** tensor);

/* Copies a host tensor to a session's device. */
ort_cl_status ort_cl_tensor_upload(ort_cl_session* session, ort_cl_tensor* host, ort_cl_tensor** tensor);

/* Copies a host tensor to the device that the options, or NULL, would give a session. */
ort_cl_status ort_cl_tensor_upload_to(ort_cl_options* options, ort_cl_tensor* host, ort_cl_tensor** tensor);

/* Makes a device tensor over a CL_MEM_READ_WRITE cl_mem, which it retains, in the context that the session was given
 * by ort_cl_options_use_opencl. offset is in bytes, and a multiple of 256. */
ort_cl_status ort_cl_tensor_wrap_opencl(ort_cl_session* session, ort_cl_type type, const int64_t* shape, size_t rank,
                                        void* memory, size_t offset, ort_cl_tensor** tensor);

ort_cl_status ort_cl_tensor_describe(ort_cl_tensor* tensor, ort_cl_tensor_info* info);

/* Copies the elements of a host or device tensor to data. bytes must be their exact size. */
ort_cl_status ort_cl_tensor_read(ort_cl_tensor* tensor, void* data, size_t bytes);

/* Copies data over the elements of a host or device tensor. bytes must be their exact size. */
ort_cl_status ort_cl_tensor_write(ort_cl_tensor* tensor, const void* data, size_t bytes);

/* Points to a host tensor's elements, which may be written. The pointer is valid until the tensor is released. */
ort_cl_status ort_cl_tensor_data(ort_cl_tensor* tensor, void** data);

/* Returns a copy of one string, with a NUL after it; pass it to ort_cl_free. length may be NULL. */
ort_cl_status ort_cl_tensor_string(ort_cl_tensor* tensor, size_t index, char** text, size_t* length);

/* Makes a sequence, on the host, of copies of count tensors of one type. It is used and released like a tensor. For an
 * optional input, give a run the value itself, or leave the input out. */
ort_cl_status ort_cl_sequence_create(ort_cl_tensor* const* items, size_t count, ort_cl_tensor** sequence);

/* Returns a host tensor with one item of a sequence. The caller releases it. */
ort_cl_status ort_cl_sequence_item(ort_cl_tensor* sequence, size_t index, ort_cl_tensor** item);

ort_cl_status ort_cl_tensor_release(ort_cl_tensor* tensor);

/* ---- Cancelling ---- */

ort_cl_status ort_cl_cancel_create(ort_cl_cancel** cancel);

/* Makes the calls and streams that were given this handle return ORT_CL_CANCELLED within a second, and later ones at
 * once. Call it from another thread, not from a signal handler. A kernel or a compilation that has begun ends in the
 * background. It touches none of the caller's host memory, and releasing the session or exiting waits for it. */
ort_cl_status ort_cl_cancel_request(ort_cl_cancel* cancel);

/* Lets later calls run again. */
ort_cl_status ort_cl_cancel_reset(ort_cl_cancel* cancel);

ort_cl_status ort_cl_cancel_release(ort_cl_cancel* cancel);

/* ---- Sessions ---- */

typedef int32_t ort_cl_role;
enum { ORT_CL_INPUT = 0, ORT_CL_OUTPUT = 1, ORT_CL_OVERRIDABLE_INITIALIZER = 2 };

/* What a model declares about a value. The pointers are valid until the session is released. */
typedef struct ort_cl_value_info {
  size_t struct_size;
  const char* name;
  const char* onnx_type;        /* as ONNX Runtime spells it: "tensor(float)", "seq(tensor(int64))" */
  ort_cl_type type;             /* ORT_CL_UNDEFINED unless the value is a tensor */
  int32_t has_shape;            /* 0 if even the rank is unknown */
  size_t rank;
  const int64_t* shape;         /* -1 where the size isn't fixed */
  const char* const* dim_names; /* "" where a dimension has no name */
} ort_cl_value_info;

/* Loads a model. options may be NULL. Rewriting its files in place before a run has uploaded their weights makes
 * that run fail. */
ort_cl_status ort_cl_session_create(const char* path, ort_cl_options* options, ort_cl_session** session);

/* Loads a copy of a model in memory. external_dir is the folder of its external data, or NULL if it has none. */
ort_cl_status ort_cl_session_create_from_memory(const void* data, size_t bytes, const char* external_dir,
                                                ort_cl_options* options, ort_cl_session** session);

/* Returns a JSON object whose external_data lists the other files of a model, relative to its folder. Pass it to
 * ort_cl_free. It needs no device. */
ort_cl_status ort_cl_model_files(const char* path, char** json);

ort_cl_status ort_cl_session_count(ort_cl_session* session, ort_cl_role role, size_t* count);

ort_cl_status ort_cl_session_describe(ort_cl_session* session, ort_cl_role role, size_t index, ort_cl_value_info* info);

/* Returns a JSON object with producer_name, graph_name, domain, description, version, custom_metadata_map and
 * has_loops. Pass it to ort_cl_free. */
ort_cl_status ort_cl_session_metadata(ort_cl_session* session, char** json);

/* Returns a JSON object with device, launches, programs_built, implementations, host_nodes, replay, image_tensors,
 * image_bytes, device_bytes, allocations and compile_seconds, and under the option "profile", kernels. Pass it to
 * ort_cl_free. */
ort_cl_status ort_cl_session_stats(ort_cl_session* session, char** json);

/* Runs the model, and waits for it. Inputs may be on the host or the device. Where outputs[i] is NULL it receives a
 * new host tensor, which the caller releases; otherwise the run writes into that tensor. After an error the array is
 * as it was. cancel may be NULL. */
ort_cl_status ort_cl_session_run(ort_cl_session* session, const char* const* input_names, ort_cl_tensor* const* inputs,
                                 size_t input_count, const char* const* output_names, ort_cl_tensor** outputs,
                                 size_t output_count, ort_cl_cancel* cancel);

/* Gives 1 if the graph shows that each row of the outputs depends on that row of the inputs alone, so that requests may
 * be joined along their first dimension into inputs of these shapes. It runs nothing. */
ort_cl_status ort_cl_session_rows_are_independent(ort_cl_session* session, const char* const* input_names,
                                                  ort_cl_tensor* const* inputs, size_t count, int32_t* independent);

ort_cl_status ort_cl_session_release(ort_cl_session* session);

/* ---- Bindings: inputs and outputs that stay attached between runs, and can stay on the device ---- */

/* Calls on one binding take turns, so give each thread its own. */
ort_cl_status ort_cl_binding_create(ort_cl_session* session, ort_cl_binding** binding);

/* Attaches a tensor to an input, in place of any earlier one. The binding keeps the tensor alive. */
ort_cl_status ort_cl_binding_set_input(ort_cl_binding* binding, const char* name, ort_cl_tensor* tensor);

/* Has each run write an output into a tensor, which the binding keeps alive. Giving one device tensor as both a past
 * input and its present output makes a KV cache grow in place. */
ort_cl_status ort_cl_binding_set_output(ort_cl_binding* binding, const char* name, ort_cl_tensor* tensor);

/* Has each run make a new tensor for an output, on the host or the device. */
ort_cl_status ort_cl_binding_request_output(ort_cl_binding* binding, const char* name, ort_cl_location location);

/* Detaches every input (ORT_CL_INPUT) or every output (ORT_CL_OUTPUT). */
ort_cl_status ort_cl_binding_clear(ort_cl_binding* binding, ort_cl_role role);

/* Runs the model, and waits for it. cancel may be NULL. */
ort_cl_status ort_cl_binding_run(ort_cl_binding* binding, ort_cl_cancel* cancel);

/* Returns a new handle to an output of the last run. The caller releases it. */
ort_cl_status ort_cl_binding_output(ort_cl_binding* binding, const char* name, ort_cl_tensor** tensor);

ort_cl_status ort_cl_binding_release(ort_cl_binding* binding);

/* ---- Language models' files: ONNX, GGUF and safetensors ---- */

/* With NULL for each, a folder gives its ONNX model, or else its checkpoint in fp16, or else its one GGUF file. */
typedef struct ort_cl_model_choice {
  size_t struct_size;
  const char* variant;   /* picks model_VARIANT.onnx, NAME-VARIANT.gguf or a folder of that name */
  const char* precision; /* picks the checkpoint: "fp32", "fp16", "bf16", "int8" or "int4" */
  const char* adapter;   /* the folder of a PEFT LoRA adapter to merge, if it isn't the checkpoint's */
} ort_cl_model_choice;

/* Says which of a repository's files to download, given all their names. Returns a JSON object with kind, main, and the
 * lists settings and weights. Pass it to ort_cl_free. choice may be NULL, here and below. */
ort_cl_status ort_cl_model_select(const char* const* names, size_t count, const ort_cl_model_choice* choice,
                                  char** json);

/* Finds and checks a model without a device. Returns a JSON object with kind, path, files, and for GGUF, tokenizer: the
 * file's keys that begin "tokenizer.". Pass it to ort_cl_free. Of a config.json it checks only the architecture. */
ort_cl_status ort_cl_model_describe(const char* path, const ort_cl_model_choice* choice, char** json);

typedef struct ort_cl_conversion {
  size_t struct_size;
  const int32_t* calibration; /* the token ids of a text whose activations guide int4 */
  size_t calibration_count;
  uint64_t seed;          /* for random weights */
  int32_t random_weights; /* builds from config.json alone, for benchmarks */
} ort_cl_conversion;

/* Writes a safetensors checkpoint to the new folder out, as model.onnx. Only calibration uses a device, which options
 * choose. conversion, options and cancel may be NULL. */
ort_cl_status ort_cl_model_convert(const char* source, const char* out, const ort_cl_model_choice* choice,
                                   const ort_cl_conversion* conversion, ort_cl_options* options,
                                   ort_cl_cancel* cancel);

/* ---- Generation: token ids in, token ids out ---- */

/* A zero takes the value from the model's configuration files, or failing that from its graph. */
typedef struct ort_cl_generator_config {
  size_t struct_size;
  /* The folder of genai_config.json, config.json and generation_config.json. NULL means the model's folder, or the
   * one above if the model is in a folder named onnx. */
  const char* config_dir;
  int32_t head_size;
  int32_t context_length;
  /* The path of a smaller model with the same tokenizer, which drafts tokens. NULL looks them up in the stream's text. */
  const char* draft;
  int32_t speculate; /* the most tokens drafted for a stream's step, up to 15; 0: four; ORT_CL_NO_DRAFTS: none */
  const ort_cl_model_choice* draft_choice; /* may be NULL, as it is from ort_cl_generator_describe */
} ort_cl_generator_config;

#define ORT_CL_NO_DRAFTS (-1)

typedef struct ort_cl_sampling {
  size_t struct_size;
  int32_t max_new_tokens;   /* 0: until an end token, or until the context is full */
  int32_t top_k;            /* 0: no limit */
  float temperature;        /* 0: always the likeliest token */
  float top_p;              /* 0 or 1: no limit */
  float repetition_penalty; /* 0 or 1: none */
  uint64_t seed;            /* the same seed gives the same tokens */
  const int32_t* end_tokens;
  size_t end_token_count;
  const int32_t* bias_tokens; /* each gets its entry of bias_values added to its logit; minus infinity forbids it */
  const float* bias_values;
  size_t bias_count;
  float min_p;             /* keeps tokens that are at least this fraction as likely as the likeliest */
  float presence_penalty;  /* taken from the logit of each token that is in the answer */
  float frequency_penalty; /* the same, once for each time that it is */
  int32_t max_length;      /* with max_new_tokens 0, bounds the prompt and the answer together; 0: no limit */
  int32_t random_seed;     /* not 0: each prompt gets a random seed of its own */
  int32_t logprobs;        /* not 0: keep what ort_cl_stream_logprobs gives */
  int32_t alternatives;    /* with those of this many likeliest tokens, up to 20 */
  int32_t constrained;     /* not 0: each token waits for ort_cl_stream_allow */
} ort_cl_sampling;

typedef int32_t ort_cl_finish_reason;
enum {
  ORT_CL_UNFINISHED = 0,     /* there are tokens to read, or it failed */
  ORT_CL_FINISH_STOP = 1,    /* an end token came */
  ORT_CL_FINISH_LENGTH = 2   /* it reached max_new_tokens, or filled the context */
};

typedef struct ort_cl_logprob {
  int32_t token;
  float value;
} ort_cl_logprob;

/* What ort_cl_stream_next gives once a stream has ended. */
#define ORT_CL_END_OF_STREAM (-1)

/* Loads a language model from an ONNX, GGUF or safetensors file, or its folder. options and config may be NULL. */
ort_cl_status ort_cl_generator_create(const char* path, ort_cl_options* options, const ort_cl_generator_config* config,
                                      ort_cl_generator** generator);

/* Like ort_cl_generator_create, with a variant, a precision or an adapter. cancel can stop it while it quantises. */
ort_cl_status ort_cl_generator_create_chosen(const char* path, const ort_cl_model_choice* choice,
                                             ort_cl_options* options, const ort_cl_generator_config* config,
                                             ort_cl_cancel* cancel, ort_cl_generator** generator);

/* Gives the configuration in use; a zero was left to the graph. config_dir is valid until the generator is released. */
ort_cl_status ort_cl_generator_describe(ort_cl_generator* generator, ort_cl_generator_config* config);

/* Gives the sampling that the model's files recommend. end_tokens is valid until the generator is released. */
ort_cl_status ort_cl_generator_defaults(ort_cl_generator* generator, ort_cl_sampling* sampling);

/* Compiles what any load will need, so that no stream waits for the compiler. cancel may be NULL. */
ort_cl_status ort_cl_generator_warm_up(ort_cl_generator* generator, ort_cl_cancel* cancel);

/* Queues a prompt, and returns at once. sampling NULL means the defaults; cancel may be NULL, and applies to the whole
 * stream. Any number of streams, from any threads, share the model's steps. Each one's tokens are made whether or not
 * they are being read, until it ends or is released. */
ort_cl_status ort_cl_generator_start(ort_cl_generator* generator, const int32_t* prompt, size_t prompt_count,
                                     const ort_cl_sampling* sampling, ort_cl_cancel* cancel, ort_cl_stream** stream);

/* Like ort_cl_generator_start, for count prompts of any lengths, which are continued together. */
ort_cl_status ort_cl_generator_start_batch(ort_cl_generator* generator, const int32_t* const* prompts,
                                           const size_t* lengths, size_t count, const ort_cl_sampling* sampling,
                                           ort_cl_cancel* cancel, ort_cl_stream** stream);

/* Returns the logits after the prompt and after each forced step, from the kernels that generation uses, as a float32
 * host tensor [step_count + 1, vocabulary]. The caller releases it. */
ort_cl_status ort_cl_generator_logits(ort_cl_generator* generator, const int32_t* prompt, size_t prompt_count,
                                      const int32_t* steps, size_t step_count, ort_cl_cancel* cancel,
                                      ort_cl_tensor** logits);

/* Like ort_cl_session_stats, where the last run is the last step, with counts of steps, tokens and pages. */
ort_cl_status ort_cl_generator_stats(ort_cl_generator* generator, char** json);

ort_cl_status ort_cl_generator_release(ort_cl_generator* generator);

/* Waits for the next token, or gives ORT_CL_END_OF_STREAM. An end token ends the stream and isn't returned. */
ort_cl_status ort_cl_stream_next(ort_cl_stream* stream, int32_t* token);

/* Waits for a token of each of a batch's count prompts. One that has ended gets ORT_CL_END_OF_STREAM. */
ort_cl_status ort_cl_stream_next_batch(ort_cl_stream* stream, int32_t* tokens, size_t count);

/* Gives the stream of one of a batch's prompts, which the functions below need. The caller releases it, which stops
 * only that prompt. Releasing the batch stops them all. */
ort_cl_status ort_cl_stream_of_prompt(ort_cl_stream* batch, size_t index, ort_cl_stream** stream);

/* Waits for a token, and then gives as many as have come, up to capacity. count is 0 once the stream has ended. */
ort_cl_status ort_cl_stream_read(ort_cl_stream* stream, int32_t* tokens, size_t capacity, size_t* count);

/* Says why the stream ended. */
ort_cl_status ort_cl_stream_finish_reason(ort_cl_stream* stream, ort_cl_finish_reason* reason);

/* Gives how many of the prompt's tokens were found in the cache, once the first token has come. */
ort_cl_status ort_cl_stream_reused(ort_cl_stream* stream, size_t* count);

/* Gives the log probability of a token that has been read, by its index, and then those of its alternatives. They are
 * under the model's own logits, before any sampling setting. */
ort_cl_status ort_cl_stream_logprobs(ort_cl_stream* stream, size_t index, ort_cl_logprob* logprobs, size_t capacity,
                                     size_t* count);

/* Says which tokens a constrained stream may choose next: token t if bit t % 32 of mask[t / 32] is set. Call it once
 * before each token is read. */
ort_cl_status ort_cl_stream_allow(ort_cl_stream* stream, const uint32_t* mask, size_t words);

ort_cl_status ort_cl_stream_release(ort_cl_stream* stream);

#ifdef __cplusplus
}
#endif

#endif
