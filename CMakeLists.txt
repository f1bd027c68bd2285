cmake_minimum_required(VERSION 3.22...3.31)

file(READ include/weft/version.h version_header)
string(REGEX MATCH "MAJOR ([0-9]+).*_MINOR ([0-9]+).*_PATCH ([0-9]+)" _ "${version_header}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/weft/version.h)

project(weft
  VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2}.${CMAKE_MATCH_3}
  DESCRIPTION "A work-stealing async executor for C on Linux"
  LANGUAGES C ASM)

option(WEFT_BUILD_TESTS "Build the tests (needs Criterion and a C++ compiler)" OFF)
option(WEFT_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_BUILD_BENCHES "Build weft-stress and the other benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_INSTALL "Install weft" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_STRICT "Turn on many warnings, as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()

list(PREPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(WeftPlatform)
include(WeftFlags)

find_package(Threads REQUIRED)
find_package(Liburing REQUIRED)
file(STRINGS ${Liburing_INCLUDE_DIR}/liburing.h new_in_2_3 REGEX io_uring_submit_and_get_events)
if(NOT new_in_2_3)
  message(FATAL_ERROR "weft needs liburing 2.3 (Debian 12, Ubuntu 24.04); this one is older.")
endif()
find_package(OpenSSL 3 QUIET)

add_subdirectory(src)

if(WEFT_BUILD_TESTS)
  enable_language(CXX)
  enable_testing()
  include(WeftTesting)
endif()
if(WEFT_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(WEFT_BUILD_BENCHES AND EXISTS ${PROJECT_SOURCE_DIR}/benches/CMakeLists.txt)
  add_subdirectory(benches)
endif()
if(WEFT_BUILD_TESTS)
  add_subdirectory(tests)
endif()
if(WEFT_INSTALL)
  include(WeftInstall)
endif()
