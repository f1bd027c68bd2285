# Real client libraries inside weft_intercept, against real servers.
if(CMAKE_CROSSCOMPILING OR NOT TARGET weft::tls)
  return()
endif()
include(WeftClients)
find_package(CURL 7.81 QUIET)
foreach(library PkgConfig::Hiredis PkgConfig::Libpq CURL::libcurl)
  if(NOT TARGET ${library})
    message(STATUS "weft: ${library} was not found, so the tests of clients are left out")
    return()
  endif()
endforeach()
find_package(Python3 REQUIRED COMPONENTS Interpreter)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(clients_test ${sources})
set_target_properties(clients_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(clients_test PRIVATE test_main test_support weft::intercept_static
  weft::tls_static OpenSSL::SSL PkgConfig::Hiredis PkgConfig::Libpq CURL::libcurl)
weft_add_test(clients ONCE COMMAND ${Python3_EXECUTABLE} -B
  ${PROJECT_SOURCE_DIR}/tests/examples/databases.py $<TARGET_FILE:clients_test>)
