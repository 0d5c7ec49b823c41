# A project that uses the installed package: cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.20)
project(ort_cl_examples LANGUAGES C CXX)

find_package(ort_cl 0.1 REQUIRED)

add_executable(run_model_c c/run_model.c)
target_link_libraries(run_model_c PRIVATE ort_cl::ort_cl)

add_executable(run_model_cpp cpp/run_model.cpp)
target_link_libraries(run_model_cpp PRIVATE ort_cl::ort_cl)
target_compile_features(run_model_cpp PRIVATE cxx_std_17)
