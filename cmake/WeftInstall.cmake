# cmake --install, and a Debian package from cpack.

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
set(pkgconfig_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The .pc files find the rest from their own place, so any --prefix works at install time.
file(RELATIVE_PATH pc_to_includedir
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})

function(weft_install_library name)
  string(REPLACE _ - file_name ${name})
  install(TARGETS ${name}_static ${name}_shared EXPORT ${file_name}-targets)
  install(EXPORT ${file_name}-targets NAMESPACE weft:: DESTINATION ${package_dir})
  configure_file(cmake/${file_name}.pc.in ${file_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${file_name}.pc DESTINATION ${pkgconfig_dir})
endfunction()

install(TARGETS weft_headers EXPORT weft-targets)
install(DIRECTORY include/weft TYPE INCLUDE PATTERN tls.h EXCLUDE)
weft_install_library(weft)
install(FILES src/inspect/weft-gdb.py DESTINATION ${CMAKE_INSTALL_DATADIR}/weft)

# A program's run path does not serve its libraries' own needs.
set_target_properties(weft_intercept_shared PROPERTIES INSTALL_RPATH $ORIGIN)
weft_install_library(weft_intercept)

if(TARGET weft::tls)
  set_target_properties(weft_tls_shared PROPERTIES INSTALL_RPATH $ORIGIN)
  install(FILES include/weft/tls.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/weft)
  weft_install_library(weft_tls)
endif()

if(TARGET weft-stress)
  file(RELATIVE_PATH bin_to_libdir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  if(BUILD_SHARED_LIBS)
    set_target_properties(weft-stress PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_libdir})
  endif()
  install(TARGETS weft-stress)
endif()

# A project that asks for an earlier minor version is compiled anew, so the SONAME alone tells those
# apart.
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/weft-config.cmake cmake/FindLiburing.cmake
  ${PROJECT_BINARY_DIR}/weft-config-version.cmake DESTINATION ${package_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The weft maintainers")
  set(CPACK_PACKAGE_DESCRIPTION "The static and shared libraries, their headers, and weft-stress.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "liburing-dev (>= 2.3), libdw1 (>= 0.188)")
  if(TARGET weft::tls)
    string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libssl-dev (>= 3)")
  endif()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()
