// A device whose division and square root aren't correctly rounded, as OpenCL allows.
//
//   division_error  how many ulp further from zero they are. It may be negative

#include "standin.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>

// C can't redefine an operator, so this finds the floats that are declared as one quotient or root, and the macros for those.
static const char *const pattern =
    "(float[0-9]* [a-z0-9_]+ = |#define (DIV|SQRT)[^)]*\\) )([^ ;\n]+ / [^ ;\n]+|sqrt\\([^;\n]*\\))(;|$)";

char *with_inexact_division(char *source) {
  const char *error = setting("division_error"), *rest = source, *const widths[] = {"", "2", "4", "8", "16"};
  regex_t compiled;
  if (!error || regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE)) return source;
  char *changed;
  size_t length;
  FILE *out = open_memstream(&changed, &length);
  for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
    const char *n = widths[i];
    fprintf(out, "static __attribute__((overloadable)) float%s skewed(float%s x) { return isnormal(x) ? as_float%s(as_int%s(x) + %s) : x; }\n",
            n, n, n, n, error);
  }
  for (regmatch_t match[4]; !regexec(&compiled, rest, 4, match, 0); rest += match[3].rm_eo) {
    fprintf(out, "%.*sskewed(%.*s)", match[3].rm_so, rest, match[3].rm_eo - match[3].rm_so, rest + match[3].rm_so);
  }
  fputs(rest, out);
  fclose(out);
  regfree(&compiled);
  free(source);
  return changed;
}
