#!/usr/bin/env bash
# The library exports the functions that abi.c pins, ONNX Runtime's two entry points, and nothing else.
set -euo pipefail
pinned() {
  grep -oE '\b(ort_cl_[a-z_]+|OrtSessionOptions[A-Za-z_]+)\(' "$(dirname "$0")/abi.c" | tr -d '('
  printf '%s\n' CreateEpFactories ReleaseEpFactory
}
diff <(pinned | sort -u) <(nm --dynamic --defined-only --format=just-symbols "$1" | sort)
readelf --dynamic "$1" | grep -F 'soname: [libort_cl.so.1]'
