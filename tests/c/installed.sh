#!/usr/bin/env bash
# Installs a build, moves it, and builds the examples against it outside the checkout, by CMake and by pkg-config.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$(dirname "$0")/../../examples" "$work"
cmake --install "$1" --prefix "$work/staged"
cd "$work"
mv staged prefix

cmake -S examples -B build -DCMAKE_PREFIX_PATH="$work/prefix"
cmake --build build

PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name ort_cl.pc)")
export PKG_CONFIG_PATH
read -ra flags <<<"$(pkg-config --cflags --libs ort_cl) -Wl,-rpath,$(pkg-config --variable=libdir ort_cl)"
cc -std=c99 examples/c/run_model.c "${flags[@]}" -o pkg_config_c
c++ -std=c++17 examples/cpp/run_model.cpp "${flags[@]}" -o pkg_config_cpp

for program in build/run_model_c build/run_model_cpp ./pkg_config_c ./pkg_config_cpp; do
  "$program" examples/matmul.onnx | diff - <(echo 31 42)
done
