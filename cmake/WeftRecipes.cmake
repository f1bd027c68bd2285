# Lets tests run the manual's recipes as they stand there. Each C block of docs/PAGE.md becomes
# "manual/PAGE/FUNCTION.h", after the last function that the block defines.

# Writes the blocks of `page` under `directory`. A file that would not change is left alone.
function(weft_extract_recipes page directory)
  get_filename_component(name ${page} NAME_WE)
  file(READ ${page} rest)
  set(written main)
  while(rest MATCHES "\n```c(\n.*)")
    set(rest "${CMAKE_MATCH_1}")
    string(FIND "${rest}" "\n```" end)
    string(SUBSTRING "${rest}" 0 ${end} code)
    if(code MATCHES ".*\n[a-z][^\n(=]*[ *]([a-z_0-9]+)\\([^{;]*{" AND NOT CMAKE_MATCH_1 IN_LIST written)
      list(APPEND written ${CMAKE_MATCH_1})
      file(CONFIGURE OUTPUT ${directory}/manual/${name}/${CMAKE_MATCH_1}.h CONTENT "@code@\n" @ONLY)
    endif()
  endwhile()
endfunction()

# The directory is a system one, since recipes are not written for the strict warnings.
function(weft_use_recipes target)
  set(directory ${PROJECT_BINARY_DIR}/recipes)
  file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
  foreach(page IN LISTS pages)
    weft_extract_recipes(${page} ${directory})
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC ${directory})
endfunction()
