/* What the Go and C halves of the library share. */
#ifndef ORT_CL_BRIDGE_H
#define ORT_CL_BRIDGE_H

#include <stdlib.h>

#include "../include/ort_cl.h"

/* A test keeps this equal to the Go and Python packages' versions. */
#define ORT_CL_VERSION "0.1.0"

/* cgo can't write const, so these let the compiler check its exports against the public header. */
typedef const char const_char;
typedef const char* const const_string;
typedef const void* const_data;
typedef const int32_t const_int32;
typedef const int32_t* const const_int32_list;
typedef const uint32_t const_uint32;
typedef const int64_t const_int64;
typedef const size_t const_size;
typedef ort_cl_tensor* const const_tensor;
typedef const ort_cl_generator_config const_generator_config;
typedef const ort_cl_model_choice const_model_choice;
typedef const ort_cl_conversion const_conversion;
typedef const ort_cl_sampling const_sampling;

/* Makes a string from malloc this thread's last error. */
void remember_error(char* message);

/* Makes exit() stop the generators, and wait for them and for the work that cancelled calls have left behind. */
void wait_at_exit(void);

#endif
