weft_add_suite(context)

if(CMAKE_CROSSCOMPILING_EMULATOR)
  add_executable(overflow overflow/main.c)
  target_link_libraries(overflow PRIVATE weft::static)
  weft_add_test(overflow COMMAND sh -c
    [[ulimit -c 0; "$@" 2>&1 | grep 'stack overflow in task "culprit"']]
    sh ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:overflow>)
endif()
