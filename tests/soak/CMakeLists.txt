file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(soak ${sources} ../support/check.c ../support/census.c)
target_compile_options(soak PRIVATE -iquote${PROJECT_SOURCE_DIR}/tests)
weft_use_internals(soak)
target_link_libraries(soak PRIVATE weft::static)

# The short form of scripts/soak.
weft_add_test(soak IO COMMAND soak --seconds 2 --connections 100 --pause-ms 40)
