option(WEFT_TEST_FUZZ "Build the fuzzers (needs clang)" OFF)
if(NOT WEFT_TEST_FUZZ)
  return()
endif()

add_custom_target(fuzzers)

# The files under test are compiled again, for libFuzzer to see their branches, and take the place
# of the library's own. In ctest each fuzzer makes a fixed number of runs from a fixed seed.
function(weft_add_fuzzer name runs)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(fuzz_${name} ${name}.c ../support/check.c ${ARGN})
  target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer
    -iquote${PROJECT_SOURCE_DIR}/tests -iquote${PROJECT_SOURCE_DIR}/examples)
  weft_use_internals(fuzz_${name})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_${name} PRIVATE weft::static Liburing::Liburing)
  add_dependencies(fuzzers fuzz_${name})

  file(GLOB seeds CONFIGURE_DEPENDS seeds/${name}/*)
  list(JOIN seeds , seeds)
  weft_add_test(fuzz_${name} ONCE LABELS fuzz
    COMMAND fuzz_${name} -seed=1 -runs=${runs} -verbosity=0 -seed_inputs=${seeds})
endfunction()

weft_add_fuzzer(address 30000 src/net/address.c)
weft_add_fuzzer(cgroup 3000 src/base/cores.c)
weft_add_fuzzer(reads 1500 src/stream/input.c src/stream/read.c src/stream/bytes.c)
weft_add_fuzzer(resp 20000 examples/kv_server/resp.c)
