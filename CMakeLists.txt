cmake_minimum_required(VERSION 3.20)

file(STRINGS capi/bridge.h version REGEX "define ORT_CL_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(ort_cl VERSION ${version} LANGUAGES C CXX)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(ORT_CL_TESTS "Build the tests and the examples" ${top_level})
option(ORT_CL_GENERIC "Leave out every overlay, and so all of the vendors' kernels" OFF)
set(ORT_CL_GO_FLAGS)
if(ORT_CL_GENERIC)
  set(ORT_CL_GO_FLAGS -tags generic)
endif()

# The API only grows, so this changes only if that promise is ever broken.
set(ORT_CL_SONAME libort_cl.so.1)

# Defines a target for the library, built into a folder. Further arguments go to go build.
function(ort_cl_add_library target folder)
  set(library ${folder}/${ORT_CL_SONAME})
  # Go knows what is out of date, so it is always asked.
  add_custom_target(${target}_build ALL
    COMMAND ${PROJECT_SOURCE_DIR}/capi/build ${library} ${ORT_CL_GO_FLAGS} ${ARGN}
    COMMAND ${CMAKE_COMMAND} -E create_symlink ${ORT_CL_SONAME} ${folder}/libort_cl.so
    BYPRODUCTS ${library} ${folder}/libort_cl.so ${folder}/libort_cl_loader.so
    VERBATIM)
  add_library(${target} SHARED IMPORTED GLOBAL)
  add_dependencies(${target} ${target}_build)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${library}
    INTERFACE_INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/include)
endfunction()

ort_cl_add_library(ort_cl ${PROJECT_BINARY_DIR}/lib)
add_library(ort_cl::ort_cl ALIAS ort_cl)

# Both descriptions of the package find it relative to themselves, so that an installation can be moved.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ort_cl)
configure_package_config_file(cmake/ort_cl-config.cmake.in ort_cl-config.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(ort_cl-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH includedir_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ort_cl.pc.in ort_cl.pc @ONLY)

install(PROGRAMS ${PROJECT_BINARY_DIR}/lib/${ORT_CL_SONAME} ${PROJECT_BINARY_DIR}/lib/libort_cl.so
  ${PROJECT_BINARY_DIR}/lib/libort_cl_loader.so DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_BINARY_DIR}/ort_cl-config.cmake ${PROJECT_BINARY_DIR}/ort_cl-config-version.cmake
  DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/ort_cl.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(ORT_CL_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
