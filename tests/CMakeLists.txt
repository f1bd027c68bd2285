add_library(test_main OBJECT support/main.c)
target_link_libraries(test_main PUBLIC PkgConfig::Criterion)
target_compile_options(test_main PUBLIC
  -iquote${PROJECT_SOURCE_DIR}/src -iquote${PROJECT_SOURCE_DIR}/tests)
include(WeftRecipes)
weft_use_recipes(test_main)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR [[","]] words)
  target_compile_definitions(test_main PUBLIC WEFT_TEST_EMULATOR="${words}")
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
list(FILTER support_sources EXCLUDE REGEX "/main\\.c$")
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC test_main weft::static Liburing::Liburing m)

# Each directory is a suite. One with a CMakeLists.txt declares its tests itself.
file(GLOB files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
  */*_test.c */*_test.cpp */CMakeLists.txt)
list(TRANSFORM files REPLACE "/.*" "" OUTPUT_VARIABLE suites)
list(REMOVE_DUPLICATES suites)

# With LTO each program compiles the library again, so these share one.
if(CMAKE_C_FLAGS MATCHES "-flto")
  set(joined io net os runtime sched stream sync waits)
  list(REMOVE_ITEM suites ${joined})
  list(TRANSFORM joined APPEND /*.c)
  file(GLOB sources CONFIGURE_DEPENDS ${joined})
  weft_add_suite(joined SOURCES ${sources})
endif()

foreach(suite IN LISTS suites)
  if(suite STREQUAL "tls" AND NOT TARGET weft::tls)
    continue()
  elseif(${suite}/CMakeLists.txt IN_LIST files)
    add_subdirectory(${suite})
  elseif(suite STREQUAL "tls")
    weft_add_suite(tls IO LIBRARIES weft::tls_static OpenSSL::SSL)
  elseif(suite MATCHES "^(io|stream|net|os)$")
    weft_add_suite(${suite} IO)
  else()
    weft_add_suite(${suite})
  endif()
endforeach()

if(TARGET weft-stress)
  set(tasks 1000)
  if(CMAKE_C_FLAGS MATCHES "-fsanitize=thread")
    set(tasks 200) # Each switch costs ThreadSanitizer more, the more fibers there are.
  endif()
  weft_add_test(stress IO COMMAND weft-stress --tasks ${tasks})
endif()
