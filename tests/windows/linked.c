/* A program that is linked with onnxruntime.dll, knows nothing of ort_cl, and loads the model that is its argument. */
#include <stdio.h>

typedef void* (*Function)(const void*, const void*, const void*, void*);
typedef const Function* (*GetApi)(unsigned version);
__declspec(dllimport) const GetApi* OrtGetApiBase(void);

enum { GET_ERROR_MESSAGE = 2, CREATE_ENV = 3, CREATE_SESSION = 7 };

int wmain(int count, wchar_t** arguments) {
  const Function* api = (*OrtGetApiBase())(17);
  void *environment, *session;
  void* status = api[CREATE_ENV]((void*)2, "test", &environment, NULL);
  if (!status) status = api[CREATE_SESSION](environment, arguments[1], NULL, &session);
  if (status) fprintf(stderr, "%s\n", (const char*)api[GET_ERROR_MESSAGE](status, NULL, NULL, NULL));
  return status != NULL;
}
