if(NOT TARGET weft-stress)
  return()
endif()

weft_add_suite(benches ONCE NO_LIBRARY SOURCES histogram_test.c LIBRARIES bench_common)

# With LTO each further program compiles the library again, and the rest tests no library code.
if(CMAKE_CROSSCOMPILING OR CMAKE_C_FLAGS MATCHES "-flto")
  return()
endif()

# weft-stress again, with some of its calls to the library sent through faults.c.
get_target_property(stress_sources weft-stress SOURCES)
add_library(faulty_stress_objects OBJECT ${stress_sources})
target_link_libraries(faulty_stress_objects PUBLIC bench_common weft::weft)
foreach(call join self sleep queue_get mutex_lock mutex_unlock read_exact close semaphore_acquire
        file_read file_write runtime_start)
  target_compile_definitions(faulty_stress_objects PRIVATE weft_${call}=faulty_${call})
endforeach()
add_executable(faulty_stress faults.c)
target_link_libraries(faulty_stress PRIVATE faulty_stress_objects)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(python ${Python3_EXECUTABLE} -B)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
string(REGEX MATCH sanitize sanitized "${CMAKE_C_FLAGS}")

weft_add_test(stress_program ONCE COMMAND ${CMAKE_COMMAND} -E env
  STRESS=$<TARGET_FILE:weft-stress> FAULTY_STRESS=$<TARGET_FILE:faulty_stress>
  SANITIZED=${sanitized} ${python} ${here}/stress_test.py)
weft_add_test(compare ONCE LABELS tree COMMAND ${CMAKE_COMMAND} -E env
  PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts ${python} ${here}/compare_test.py)
if(WEFT_BUILD_PEERS)
  weft_add_test(wide ONCE LABELS tree COMMAND ${CMAKE_COMMAND} -E env
    PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts WIDE=$<TARGET_FILE:wide-weft-shared>
    SHAPES=$<TARGET_FILE:shapes-weft> ${python} ${here}/wide_test.py)
endif()
