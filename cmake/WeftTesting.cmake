# The functions that declare tests.

find_package(PkgConfig REQUIRED)
pkg_check_modules(Criterion REQUIRED IMPORTED_TARGET criterion)

# A variant is a way for the same program to run, picked through the environment.
set(WEFT_TEST_VARIANTS uring epoll io_thread old_kernel CACHE STRING "The variants to run")
option(WEFT_TEST_EVERY_VARIANT "Run all suites in those variants, and not only the ones for I/O" OFF)
set(WEFT_VARIANT_epoll WEFT_BACKEND=epoll)
set(WEFT_VARIANT_io_thread WEFT_IO=thread)
set(WEFT_VARIANT_old_kernel WEFT_KERNEL=5.15)

# The child of a fork under qemu-user can find a lock of GLib's slice allocator held for ever.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(WEFT_TEST_ENVIRONMENT G_SLICE=always-malloc)
endif()

# To ask for io_uring by name is an error on a host that refuses it.
if(NOT CMAKE_CROSSCOMPILING)
  try_run(ring_status ring_builds ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/cmake/ring_works.c
    LINK_LIBRARIES Liburing::Liburing)
endif()
if(ring_status STREQUAL "0")
  # The oldest kernel on which workers have rings: a receive has no limit there.
  set(WEFT_VARIANT_uring WEFT_BACKEND=uring WEFT_KERNEL=6.1)
  list(APPEND WEFT_VARIANT_old_kernel WEFT_BACKEND=uring)
else()
  message(STATUS "The host refuses io_uring, so no test asks for it")
  list(REMOVE_ITEM WEFT_TEST_VARIANTS uring)
endif()

# weft_add_test(<name> [IO] [ONCE] [LABELS <label>...] COMMAND <command>...)
#
# Adds the ctest entries <name> and <name>.<variant>, labelled with the name and the variant. A
# test of IO always has its variants, one marked ONCE never, and the rest with
# WEFT_TEST_EVERY_VARIANT.
function(weft_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "IO;ONCE" "" "LABELS;COMMAND")
  set(variants default)
  if(NOT arg_ONCE AND CMAKE_CROSSCOMPILING_EMULATOR)
    set(variants epoll) # qemu-user has no io_uring.
  elseif(NOT arg_ONCE AND (arg_IO OR WEFT_TEST_EVERY_VARIANT))
    list(APPEND variants ${WEFT_TEST_VARIANTS})
    if(NOT arg_IO)
      list(REMOVE_ITEM variants uring) # It changes nothing but I/O.
    endif()
  endif()
  foreach(variant IN LISTS variants)
    string(REGEX REPLACE "\\.default$" "" test ${name}.${variant})
    set(environment ${WEFT_TEST_ENVIRONMENT} ${WEFT_VARIANT_${variant}})
    add_test(NAME ${test} COMMAND ${arg_COMMAND})
    set_tests_properties(${test} PROPERTIES
      LABELS "${name};${variant};${arg_LABELS}"
      ENVIRONMENT "${environment}"
      ENVIRONMENT_MODIFICATION PATH=path_list_append:${PROJECT_SOURCE_DIR}/build/tools
      FAIL_REGULAR_EXPRESSION "SUMMARY: [A-Za-z]+Sanitizer" # From a child whose status is ignored.
      TIMEOUT 300)
  endforeach()
endfunction()

# weft_add_suite(<name> [IO] [ONCE] [NO_LIBRARY] [SOURCES <file>...] [LIBRARIES <library>...])
#
# Builds the Criterion program tests/<name>_test and adds it as weft_add_test() does. The sources
# are by default those in tests/<name>/. NO_LIBRARY leaves out libweft and the helpers that need it.
function(weft_add_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "IO;ONCE;NO_LIBRARY" "" "SOURCES;LIBRARIES")
  set(tests_dir ${PROJECT_SOURCE_DIR}/tests)
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS ${tests_dir}/${name}/*.c ${tests_dir}/${name}/*.cpp)
  endif()
  add_executable(${name}_test ${arg_SOURCES})
  set_target_properties(${name}_test PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE test_main ${arg_LIBRARIES})
  if(NOT arg_NO_LIBRARY)
    target_link_libraries(${name}_test PRIVATE test_support)
  endif()
  add_dependencies(suites ${name}_test)

  list(FILTER ARGN INCLUDE REGEX "^(IO|ONCE)$")
  weft_add_test(${name} ${ARGN} LABELS suite COMMAND ${name}_test)
endfunction()

add_custom_target(suites)
