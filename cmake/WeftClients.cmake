# PkgConfig::Hiredis and PkgConfig::Libpq, where they are installed, for the programs that use
# weft::intercept. In a cross build, pkg-config would find the host's.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND AND NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(Hiredis QUIET IMPORTED_TARGET hiredis)
  pkg_check_modules(Libpq QUIET IMPORTED_TARGET libpq)
endif()
