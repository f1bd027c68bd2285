# The linker's --wrap sends the library's calls through wrap_*.c. It is unreliable under LTO, and
# thousands of runs are too slow under an emulator, so only some presets ask for the sweep.
option(WEFT_TEST_FAULTS "Run the fault sweep" OFF)
if(NOT WEFT_TEST_FAULTS OR NOT TARGET weft::tls)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(fault_sweep ${sources} ../support/check.c ../tls/certificate.c)
target_compile_options(fault_sweep PRIVATE -iquote${PROJECT_SOURCE_DIR}/tests)
weft_use_internals(fault_sweep)
target_link_libraries(fault_sweep PRIVATE weft::tls_static OpenSSL::SSL Liburing::Liburing)

file(GLOB wrappers wrap_*.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${wrappers} main.c)
foreach(file IN LISTS wrappers)
  file(READ ${file} text)
  string(REGEX MATCHALL "\nWRAP[A-Z_]*\\([^,]+,[ \n]*[A-Za-z0-9_]+" calls "${text}")
  list(TRANSFORM calls REPLACE ".*,[ \n]*" LINKER:--wrap=)
  target_link_options(fault_sweep PRIVATE ${calls})
endforeach()

# A run mostly waits for its threads, so the programs are entries of their own, to run side by side.
file(READ main.c text)
string(REGEX MATCHALL "{\"[a-z_]+\", (use|do)_" programs "${text}")
list(TRANSFORM programs REPLACE "{\"([a-z_]+)\".*" "\\1")
foreach(program IN LISTS programs)
  foreach(backend auto uring)
    weft_add_test(faults_${program}_${backend} ONCE LABELS faults
      COMMAND fault_sweep ${backend} ${program})
  endforeach()
endforeach()
