/* A public function enters Go only if that is safe, and is counted while it is there. */
#ifndef ORT_CL_ENTER_H
#define ORT_CL_ENTER_H

#include "bridge.h"

/* A function of the header that Go lacks is an error. */
#pragma GCC diagnostic error "-Wimplicit-function-declaration"

int may_enter(void);
ort_cl_status leave(ort_cl_status status);

#define ENTER(call) (may_enter() ? leave(call) : ORT_CL_FAIL)

#endif
