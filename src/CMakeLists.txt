# What code that runs in tasks must be built with: weft's own, and through the targets, its users'.
# compat/ holds the <errno.h> that stays right when a task changes thread, and stack probes keep a
# large frame from jumping over the guard.
add_library(weft_headers INTERFACE)
set_target_properties(weft_headers PROPERTIES EXPORT_NAME headers)
target_include_directories(weft_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/weft/compat>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/weft/compat>)
target_compile_options(weft_headers INTERFACE $<$<COMPILE_LANGUAGE:C,CXX>:-fstack-clash-protection>)

if(PROJECT_VERSION_MAJOR EQUAL 0)
  set(abi_version 0.${PROJECT_VERSION_MINOR})
else()
  set(abi_version ${PROJECT_VERSION_MAJOR})
endif()

# Compiles SOURCES once, for the targets <name>_static and <name>_shared. Users name those
# weft::<prefix>static and weft::<prefix>shared.
function(weft_add_library name prefix)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "VERSION_SCRIPT" "SOURCES;LIBRARIES")
  add_library(${name}_objects OBJECT ${arg_SOURCES})
  set_target_properties(${name}_objects PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  # With these, position-independent code is as fast as any, and never runs the dynamic linker on
  # a task's stack.
  target_compile_options(${name}_objects PRIVATE
    "$<$<COMPILE_LANGUAGE:C>:-fno-semantic-interposition;-fno-plt;-ftls-model=initial-exec>")
  if(WEFT_PROCESSOR STREQUAL "aarch64")
    target_compile_options(${name}_objects PRIVATE -mbranch-protection=standard)
  endif()
  target_link_libraries(${name}_objects PRIVATE weft_headers ${arg_LIBRARIES})

  foreach(kind static shared)
    string(TOUPPER ${kind} type)
    add_library(${name}_${kind} ${type} $<TARGET_OBJECTS:${name}_objects>)
    add_library(weft::${prefix}${kind} ALIAS ${name}_${kind})
    target_link_libraries(${name}_${kind} PUBLIC weft_headers PRIVATE ${arg_LIBRARIES})
    string(REPLACE _ - file_name ${name})
    set_target_properties(${name}_${kind} PROPERTIES
      OUTPUT_NAME ${file_name} EXPORT_NAME ${prefix}${kind} LINKER_LANGUAGE C)
    if(NOT PROJECT_IS_TOP_LEVEL AND NOT WEFT_INSTALL)
      set_target_properties(${name}_objects ${name}_${kind} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
  endforeach()

  set(version_script ${PROJECT_SOURCE_DIR}/cmake/weft.map)
  if(arg_VERSION_SCRIPT)
    set(version_script ${arg_VERSION_SCRIPT})
  endif()
  set_target_properties(${name}_shared PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${abi_version} LINK_DEPENDS ${version_script})
  # nodelete: signal handlers and threads point into the library, so dlclose() must not unmap it.
  target_link_options(${name}_shared PRIVATE
    LINKER:--version-script=${version_script} LINKER:-z,nodelete)
endfunction()

if(BUILD_SHARED_LIBS)
  set(default_kind shared)
else()
  set(default_kind static)
endif()

set(patterns *.c context/*_${WEFT_PROCESSOR}.S)
foreach(layer base context time sched wait task blocking sync io stream net os inspect)
  list(APPEND patterns ${layer}/*.c)
endforeach()
file(GLOB sources CONFIGURE_DEPENDS ${patterns})

# Only libdw's headers are used here. The library is loaded when a report first needs it.
find_path(Libdw_INCLUDE_DIR elfutils/libdwfl.h)
mark_as_advanced(Libdw_INCLUDE_DIR)
if(EXISTS ${Libdw_INCLUDE_DIR}/elfutils/libdwfl.h)
  file(STRINGS ${Libdw_INCLUDE_DIR}/elfutils/libdwfl.h new_in_libdw_188 REGEX "dwfl_frame_reg ")
endif()
if(new_in_libdw_188)
  list(FILTER sources EXCLUDE REGEX "/without_libdw\\.c$")
  include_directories(SYSTEM ${Libdw_INCLUDE_DIR})
else()
  message(STATUS "weft: libdw 0.188 (libdw-dev) was not found, so reports will have no backtraces")
  list(FILTER sources EXCLUDE REGEX "/libdw_[a-z]+\\.c$")
endif()

weft_add_library(weft "" SOURCES ${sources} LIBRARIES Liburing::Liburing Threads::Threads)
weft_use_internals(weft_objects)
# base/own_calls.h keeps the library's own system calls from being intercepted.
target_compile_options(weft_objects PRIVATE
  "$<$<COMPILE_LANGUAGE:C>:-DWEFT__RENAMES_OWN_CALLS;SHELL:-include base/own_calls.h>")
set_source_files_properties(base/own_calls.c PROPERTIES COMPILE_DEFINITIONS WEFT__DEFINES_OWN_CALLS)
add_library(weft::weft ALIAS weft_${default_kind})

# The hooks get no version, since only then do they stand in for the C library's, which have one.
file(READ ${PROJECT_SOURCE_DIR}/cmake/weft.map versions)
string(REPLACE "local: *;" "" versions "${versions}")
file(CONFIGURE OUTPUT weft-intercept.map CONTENT "${versions}")
file(GLOB intercept_sources CONFIGURE_DEPENDS intercept/*.c)
weft_add_library(weft_intercept intercept_ SOURCES ${intercept_sources}
  LIBRARIES Threads::Threads VERSION_SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/weft-intercept.map)
# C++ exceptions pass through it, and link-time optimisation cannot see who calls a hook.
target_compile_options(weft_intercept_objects PRIVATE -fexceptions -fno-lto)
foreach(kind static shared)
  target_link_libraries(weft_intercept_${kind} PUBLIC weft_${kind})
  if(CMAKE_C_FLAGS MATCHES "-fsanitize=thread") # See intercept/locks.c.
    target_link_options(weft_intercept_${kind} PUBLIC
      LINKER:--wrap=__cxa_guard_acquire,--wrap=__cxa_guard_release,--wrap=__cxa_guard_abort)
  endif()
endforeach()
add_library(weft::intercept ALIAS weft_intercept_${default_kind})

if(NOT OpenSSL_FOUND)
  message(STATUS "weft: OpenSSL 3 was not found, so weft::tls is left out")
else()
  file(GLOB tls_sources CONFIGURE_DEPENDS tls/*.c)
  weft_add_library(weft_tls tls_ SOURCES ${tls_sources} LIBRARIES OpenSSL::SSL)
  target_link_libraries(weft_tls_static PUBLIC weft_static)
  target_link_libraries(weft_tls_shared PUBLIC weft_shared)
  add_library(weft::tls ALIAS weft_tls_${default_kind})
endif()
