cmake_minimum_required(VERSION 3.20)

file(STRINGS capi/bridge.h version REGEX "define ORT_CL_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(ort_cl VERSION ${version} LANGUAGES C)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
if(WIN32) # tests/windows has its tests.
  set(top_level OFF)
endif()
option(ORT_CL_TESTS "Build the tests and the examples" ${top_level})
option(ORT_CL_GENERIC "Leave out every overlay, and so all of the vendors' kernels" OFF)
set(ORT_CL_GO_FLAGS)
if(ORT_CL_GENERIC)
  set(ORT_CL_GO_FLAGS -tags generic)
endif()

if(WIN32)
  find_package(Git QUIET)
  cmake_path(GET GIT_EXECUTABLE PARENT_PATH git_folder)
  find_program(ORT_CL_SHELL sh HINTS ${git_folder}/../bin REQUIRED)
  set(ORT_CL_BUILD ${CMAKE_COMMAND} -E env GOOS=windows GOARCH=amd64 CC=${CMAKE_C_COMPILER} ${ORT_CL_SHELL})
  set(ORT_CL_SONAME ort_cl.dll)
  set(ORT_CL_LOADER ort_cl_loader.dll)
  set(ORT_CL_FOR_LINKING libort_cl.dll.a ort_cl.def)
  set(library_dir ${CMAKE_INSTALL_BINDIR})
else()
  # The API only grows, so this changes only if that promise is ever broken.
  set(ORT_CL_SONAME libort_cl.so.1)
  set(ORT_CL_LOADER libort_cl_loader.so)
  set(ORT_CL_FOR_LINKING libort_cl.so)
  set(library_dir ${CMAKE_INSTALL_LIBDIR})
endif()

# Defines a target for the library, built into a folder. Further arguments go to go build.
function(ort_cl_add_library target folder)
  set(library ${folder}/${ORT_CL_SONAME})
  list(TRANSFORM ORT_CL_FOR_LINKING PREPEND ${folder}/ OUTPUT_VARIABLE for_linking)
  if(NOT WIN32)
    set(make_link COMMAND ${CMAKE_COMMAND} -E create_symlink ${ORT_CL_SONAME} ${for_linking})
  endif()
  # Go knows what is out of date, so it is always asked.
  add_custom_target(${target}_build ALL
    COMMAND ${ORT_CL_BUILD} ${PROJECT_SOURCE_DIR}/capi/build ${library} ${ORT_CL_GO_FLAGS} ${ARGN}
    ${make_link}
    BYPRODUCTS ${library} ${for_linking} ${folder}/${ORT_CL_LOADER}
    VERBATIM)
  add_library(${target} SHARED IMPORTED GLOBAL)
  add_dependencies(${target} ${target}_build)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${library}
    IMPORTED_IMPLIB ${folder}/libort_cl.dll.a
    INTERFACE_INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/include)
endfunction()

ort_cl_add_library(ort_cl ${PROJECT_BINARY_DIR}/lib)
add_library(ort_cl::ort_cl ALIAS ort_cl)

# Both descriptions of the package find it relative to themselves, so that an installation can be moved.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ort_cl)
configure_package_config_file(cmake/ort_cl-config.cmake.in ort_cl-config.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS library_dir CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(ort_cl-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH includedir_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ort_cl.pc.in ort_cl.pc @ONLY)

list(TRANSFORM ORT_CL_FOR_LINKING PREPEND ${PROJECT_BINARY_DIR}/lib/ OUTPUT_VARIABLE for_linking)
install(PROGRAMS ${PROJECT_BINARY_DIR}/lib/${ORT_CL_SONAME} ${PROJECT_BINARY_DIR}/lib/${ORT_CL_LOADER} DESTINATION ${library_dir})
install(FILES ${for_linking} DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_BINARY_DIR}/ort_cl-config.cmake ${PROJECT_BINARY_DIR}/ort_cl-config-version.cmake
  DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/ort_cl.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(ORT_CL_TESTS)
  enable_language(CXX)
  enable_testing()
  add_subdirectory(tests/c)
endif()
