# The library once more, behind the model's shim, on a simulated machine that counts.
# benches/scaling.md describes it.
file(GLOB_RECURSE library CONFIGURE_DEPENDS ${src}/*.c)
list(FILTER library EXCLUDE REGEX "/src/(tls/|intercept/|inspect/libdw_)[^/]*$")
file(GLOB machine CONFIGURE_DEPENDS *.c)
add_executable(model_counts ${machine} ${library} ${src}/context/switch_${WEFT_PROCESSOR}.S)
# A tail call would hide the place of an atomic step.
set_source_files_properties(${library} PROPERTIES COMPILE_OPTIONS
  "${watched};-U__SANITIZE_THREAD__;-fno-optimize-sibling-calls")
target_link_libraries(model_counts PRIVATE weft_headers Liburing::Liburing)
# A switch of threads swaps that section.
target_compile_definitions(model_counts PRIVATE WEFT__ATOMIC_SHIM="model/engine/shim.h"
  "_Thread_local=__attribute__((section(\"model_locals\")))")
target_compile_options(model_counts PRIVATE
  -iquote${src} -iquote${PROJECT_SOURCE_DIR}/tests -U_FORTIFY_SOURCE -fno-pie)

# Each function that host.c wraps. Without -pie, statics have the same addresses in every run.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS host.c)
file(STRINGS host.c wraps REGEX "^(WRAP|SYSTEM_CALL)\\(")
list(TRANSFORM wraps REPLACE "^[^,]*, ([a-z0-9_]+),.*" "LINKER:--wrap=\\1")
target_link_options(model_counts PRIVATE -no-pie ${wraps})
set_target_properties(model_counts PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
weft_add_test(model_counts ONCE COMMAND ${CMAKE_COMMAND} -E env
  PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts COUNTS=$<TARGET_FILE:model_counts>
  ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/counts_test.py)
