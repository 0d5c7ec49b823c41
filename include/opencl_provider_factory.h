/* Adds OpenCLExecutionProvider to a session of stock ONNX Runtime, 1.24 or later. Link with ort_cl. */
#ifndef OPENCL_PROVIDER_FACTORY_H
#define OPENCL_PROVIDER_FACTORY_H

#ifdef __cplusplus
extern "C" {
#endif

struct OrtSessionOptions;
struct OrtStatus;

/* Finds the ONNX Runtime in this process, registers the plugin with it if nobody has, and appends the default device.
 * use_fp16 is a flag, and enable_auto_tune is 0, 1 or 2. Set any other option first, as the configuration entry
 * "ep.openclexecutionprovider.NAME".
 *
 * Returns NULL, or a status that the caller releases. Any thread may call it. Create your OrtEnv first: otherwise this
 * creates it, with ORT's default settings. Either way it then lasts as long as the process. */
struct OrtStatus* OrtSessionOptionsAppendExecutionProvider_OpenCL(struct OrtSessionOptions* options, int use_fp16,
                                                                  int enable_auto_tune);

#ifdef __cplusplus
}
#endif

#endif
