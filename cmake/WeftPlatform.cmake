# Sets WEFT_PROCESSOR, which picks the stack switch, or stops where weft cannot run.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "weft runs on Linux only, and this build is for ${CMAKE_SYSTEM_NAME}.")
endif()

if(CMAKE_SIZEOF_VOID_P EQUAL 8 AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  set(WEFT_PROCESSOR x86_64)
elseif(CMAKE_SIZEOF_VOID_P EQUAL 8 AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(WEFT_PROCESSOR aarch64)
else()
  message(FATAL_ERROR "weft switches stacks on 64-bit x86_64 and aarch64 only, and this build is "
                      "for ${CMAKE_SYSTEM_PROCESSOR} with ${CMAKE_SIZEOF_VOID_P}-byte pointers.")
endif()

include(CheckSymbolExists)
set(CMAKE_REQUIRED_QUIET ON)
check_symbol_exists(__GLIBC__ features.h WEFT_HAS_GLIBC)
unset(CMAKE_REQUIRED_QUIET)
if(NOT WEFT_HAS_GLIBC)
  message(FATAL_ERROR "weft needs glibc, and this compiler has another C library, such as musl.")
endif()
