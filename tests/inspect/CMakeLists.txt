weft_add_suite(inspect)
target_compile_options(inspect_test PRIVATE -g)
target_link_options(inspect_test PRIVATE -g)

if(CMAKE_CROSSCOMPILING_EMULATOR OR CMAKE_C_FLAGS MATCHES "-flto")
  return()
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_executable(inspect_subject subject/subject.c)
target_link_libraries(inspect_subject PRIVATE weft::static)
target_compile_options(inspect_subject PRIVATE -g)

# Debuggers and profilers are tried on code as it is shipped, and not on instrumented code.
set(cases Prometheus Trace)
if(CMAKE_C_FLAGS MATCHES "-fsanitize=address")
  list(APPEND cases Leaks)
elseif(NOT CMAKE_C_FLAGS MATCHES "-fsanitize|-fprofile")
  list(APPEND cases Gdb Perf Symbols Valgrind)
endif()

foreach(case IN LISTS cases)
  string(TOLOWER inspect_${case} name)
  weft_add_test(${name} ONCE COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/tools.py
                                     $<TARGET_FILE:inspect_subject> ${case})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
