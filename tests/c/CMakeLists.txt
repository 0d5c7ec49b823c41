set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(model ${PROJECT_SOURCE_DIR}/examples/matmul.onnx)

# This copy of the library has the sanitizer in its Go code too, which is what reads and writes the caller's memory.
ort_cl_add_library(ort_cl_asan ${PROJECT_BINARY_DIR}/asan -asan)
add_dependencies(ort_cl_asan_build ort_cl_build)
find_package(Threads REQUIRED)

foreach(source abi.c misuse.c session.c wrapper.cpp generation.cpp opencl.cpp)
  cmake_path(GET source STEM name)
  add_executable(test_${name} ${source})
  target_compile_options(test_${name} PRIVATE -g -Wall -Wextra -Wpedantic -Werror -fsanitize=address)
  target_compile_definitions(test_${name} PRIVATE MODEL="${model}" CHECKOUT="${PROJECT_SOURCE_DIR}")
  target_link_options(test_${name} PRIVATE -fsanitize=address)
  target_link_libraries(test_${name} PRIVATE ort_cl_asan Threads::Threads ${CMAKE_DL_LIBS})
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

add_test(NAME exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh $<TARGET_FILE:ort_cl>)
add_test(NAME installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${PROJECT_BINARY_DIR})
add_test(NAME go_example COMMAND go run ./examples/go ${model} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(go_example PROPERTIES PASS_REGULAR_EXPRESSION "(^|\n)31 42\n")

get_directory_property(tests TESTS)
set(environment
  ORT_CL_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache
  "LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp'"
  ASAN_OPTIONS=protect_shadow_gap=0) # NVIDIA's driver maps memory there
set_tests_properties(${tests} PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
