# Checks of the tree and of what it builds, as opposed to what the library does.

weft_add_suite(repo ONCE)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

weft_add_test(includes ONCE LABELS tree COMMAND ${Python3_EXECUTABLE} ${here}/includes.py)
weft_add_test(guarantees ONCE LABELS tree COMMAND ${Python3_EXECUTABLE} ${here}/guarantees.py)
if(NOT CMAKE_C_FLAGS MATCHES "-flto") # Such objects have no symbols that nm is sure to read.
  weft_add_test(symbols ONCE LABELS abi
    COMMAND ${Python3_EXECUTABLE} -B ${here}/symbols.py ${CMAKE_NM} $<TARGET_OBJECTS:weft_objects>)
endif()

set(libraries $<TARGET_LINKER_FILE:weft_shared> $<TARGET_LINKER_FILE:weft_intercept_shared>)
if(TARGET weft::tls)
  list(APPEND libraries $<TARGET_LINKER_FILE:weft_tls_shared>)
endif()
weft_add_test(manual ONCE LABELS tree
  COMMAND ${Python3_EXECUTABLE} ${here}/manual.py ${CMAKE_C_COMPILER} ${CMAKE_CXX_COMPILER}
          ${libraries})
weft_add_test(abi ONCE LABELS abi COMMAND ${here}/abi ${libraries})

# A sanitizer that cannot fail the suite proves nothing, so these must fail.
set(faults)
if(CMAKE_C_FLAGS MATCHES "-fsanitize=address,undefined")
  set(faults leak use_after_free overflow)
elseif(CMAKE_C_FLAGS MATCHES "-fsanitize=thread")
  set(faults race)
endif()
add_executable(planted_faults planted/faults.c)
target_link_libraries(planted_faults PRIVATE test_main Threads::Threads)
foreach(fault IN LISTS faults)
  weft_add_test(planted_${fault} ONCE COMMAND sh -c
    [[! report=$("$0" --filter "$1" 2>&1) && echo "$report" | grep -q 'SUMMARY: .*San']]
    $<TARGET_FILE:planted_faults> planted/${fault})
endforeach()
