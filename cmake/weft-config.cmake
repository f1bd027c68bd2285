# find_package(weft [COMPONENTS tls intercept]) defines:
#
#   weft::weft, weft::tls, weft::intercept                    the shared libraries
#   weft::shared, weft::tls_shared, weft::intercept_shared    the same
#   weft::static, weft::tls_static, weft::intercept_static    the static ones
#
# The TLS targets exist if weft was built with OpenSSL 3 and that is found here too.

cmake_policy(VERSION 3.18...3.31)
include(CMakeFindDependencyMacro)
find_dependency(Threads)

list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")
find_package(Liburing QUIET)
list(POP_FRONT CMAKE_MODULE_PATH)
if(NOT Liburing_FOUND)
  set(weft_FOUND FALSE)
  set(weft_NOT_FOUND_MESSAGE "weft needs liburing (liburing-dev or liburing-devel).")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/weft-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/weft-intercept-targets.cmake")
if(NOT TARGET weft::weft)
  add_library(weft::weft ALIAS weft::shared)
  add_library(weft::intercept ALIAS weft::intercept_shared)
endif()

if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/weft-tls-targets.cmake" AND NOT TARGET weft::tls)
  find_package(OpenSSL 3 QUIET)
  if(OpenSSL_FOUND)
    include("${CMAKE_CURRENT_LIST_DIR}/weft-tls-targets.cmake")
    add_library(weft::tls ALIAS weft::tls_shared)
  endif()
endif()

foreach(_weft_component IN LISTS weft_FIND_COMPONENTS)
  if(TARGET weft::${_weft_component})
    set(weft_${_weft_component}_FOUND TRUE)
  elseif(weft_FIND_REQUIRED_${_weft_component})
    set(weft_FOUND FALSE)
    set(weft_NOT_FOUND_MESSAGE "There is no weft::${_weft_component} here; tls needs OpenSSL 3.")
  endif()
endforeach()
