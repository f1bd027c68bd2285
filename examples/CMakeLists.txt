# Each <name>.c, and each directory <name>/, is a program. One that has an expected/<name>.txt is
# also a test of its output.

file(GLOB files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.c */*.c)
file(GLOB expected_files CONFIGURE_DEPENDS expected/*.txt)
list(TRANSFORM files REPLACE "[/.].*" "" OUTPUT_VARIABLE examples)
list(REMOVE_DUPLICATES examples)

# weft_example_needs(<name> <target>...) links the targets, or leaves the example out without them.
macro(weft_example_needs name)
  list(APPEND needs_${name} ${ARGN})
endmacro()
include(${CMAKE_CURRENT_SOURCE_DIR}/servers.cmake)

function(add_example name)
  foreach(library IN LISTS needs_${name})
    if(NOT TARGET ${library})
      message(STATUS "weft: ${library} was not found, so the example ${name} is left out")
      return()
    endif()
  endforeach()

  list(FILTER files INCLUDE REGEX "^${name}[/.]")
  add_executable(example_${name} ${files})
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(example_${name} PRIVATE weft::weft ${needs_${name}})

  set(expected ${CMAKE_CURRENT_SOURCE_DIR}/expected/${name}.txt)
  if(WEFT_BUILD_TESTS AND expected IN_LIST expected_files)
    weft_add_test(example_${name} ONCE LABELS example
      COMMAND ${PROJECT_SOURCE_DIR}/tests/support/expect-output ${expected}
              ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:example_${name}>)
  endif()
endfunction()

foreach(example IN LISTS examples)
  add_example(${example})
endforeach()
