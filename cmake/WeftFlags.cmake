# Flags for everything in this tree. They belong to the directory, so a parent project sees none.

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_CXX_STANDARD 17)
add_compile_definitions(_GNU_SOURCE)

# Lazy binding would save every vector register on the stack of whichever task calls first.
add_link_options(LINKER:-z,now LINKER:-z,relro)

if(WEFT_STRICT)
  add_compile_options(
    -Werror -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wwrite-strings
    -Wimplicit-fallthrough -Wno-missing-field-initializers
    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes;-Wold-style-definition>")
endif()

# Lets a target include the library's own headers, as "sched/task.h". With -I, src/sched/ and the
# like could hide the system's headers.
function(weft_use_internals target)
  target_compile_options(${target} PRIVATE -iquote${PROJECT_SOURCE_DIR}/src)
endfunction()
