# The stand-in for a name server is a shared library, so that it comes between the hook and libc.
add_library(test_resolver SHARED resolver/resolver.c)
target_link_libraries(test_resolver PRIVATE ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp)
set(libraries weft::intercept_static test_resolver)
if(TARGET weft::tls)
  list(APPEND libraries OpenSSL::SSL)
else()
  list(FILTER sources EXCLUDE REGEX "/tls_test\\.c$")
endif()
weft_add_suite(intercept IO SOURCES ${sources} LIBRARIES ${libraries})

# The shared library: linked into the program, and then only into a library of the program's, which
# puts it behind libc.
add_executable(link_order_good link_order/main.c link_order/client.c)
if(CMAKE_C_FLAGS MATCHES "-fsanitize=thread")
  target_link_libraries(link_order_good PRIVATE weft::intercept_static)
else()
  target_link_libraries(link_order_good PRIVATE weft::intercept_shared)
endif()
weft_add_test(link_order_good ONCE
  COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:link_order_good>)

add_library(test_client SHARED link_order/client.c)
target_link_libraries(test_client PRIVATE weft::intercept_shared)
add_executable(link_order_bad link_order/main.c)
target_link_libraries(link_order_bad PRIVATE test_client)
weft_add_test(link_order_bad ONCE COMMAND sh -c
  [[ulimit -c 0; "$@" 2>&1 | grep 'Link weft-intercept into the program itself']]
  sh ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:link_order_bad>)
