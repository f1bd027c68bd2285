# Each <name>_test.py drives the example <name> with real clients, on loopback. See driver.py.

if(CMAKE_CROSSCOMPILING)
  return()
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)

file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE ".*/(.*)_test\\.py$" "example_\\1" example ${script})
  set(once)
  if(example STREQUAL "example_gateway")
    set(once ONCE) # It starts PostgreSQL.
  endif()
  if(TARGET ${example})
    weft_add_test(${example} ${once} LABELS example
      COMMAND ${Python3_EXECUTABLE} -B ${script} $<TARGET_FILE:${example}>)
  endif()
endforeach()
