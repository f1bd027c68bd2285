# The model checks; docs/model-checking.md describes them. They bring their own threads and their
# own race detector, so they run in one build only.
if(NOT CMAKE_C_COMPILER_ID STREQUAL "GNU" OR NOT CMAKE_BUILD_TYPE STREQUAL "RelWithDebInfo"
   OR CMAKE_CROSSCOMPILING OR CMAKE_C_FLAGS MATCHES "-fsanitize|-flto")
  return()
endif()

add_library(model_flags INTERFACE)
target_link_libraries(model_flags INTERFACE weft_headers)
target_compile_definitions(model_flags INTERFACE WEFT__ATOMIC_SHIM="model/engine/shim.h")
target_compile_options(model_flags INTERFACE
  -iquote${PROJECT_SOURCE_DIR}/src -iquote${PROJECT_SOURCE_DIR}/tests -U_FORTIFY_SOURCE
  "$<$<COMPILE_LANGUAGE:C>:SHELL:-include model/engine/renames.h>")

# For its calls around each plain access. The engine answers them, and no sanitizer is linked.
set(watched -fsanitize=thread --param=tsan-instrument-func-entry-exit=0)

set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB library CONFIGURE_DEPENDS ${src}/*.c ${src}/base/*.c ${src}/context/*.c
  ${src}/time/*.c ${src}/sched/*.c ${src}/wait/*.c ${src}/task/*.c ${src}/blocking/*.c
  ${src}/sync/*.c ${src}/io/*.c ${src}/stream/*.c)
add_library(model_weft STATIC ${library} ${src}/context/switch_${WEFT_PROCESSOR}.S)
target_link_libraries(model_weft PUBLIC model_flags Liburing::Liburing)

file(GLOB engine CONFIGURE_DEPENDS engine/*.c)
file(GLOB checks CONFIGURE_DEPENDS *.c)
weft_add_suite(model ONCE NO_LIBRARY SOURCES ${engine} ${checks} LIBRARIES model_weft)
set_source_files_properties(${library} ${checks} PROPERTIES COMPILE_OPTIONS "${watched}")
# The engine's stand-ins come first, and so take the place of the library's own functions.
target_link_options(model_test PRIVATE LINKER:--allow-multiple-definition)

add_subdirectory(counting)
