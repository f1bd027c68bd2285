# What the larger examples need besides weft. One whose libraries are missing is left out.

find_path(HttpParser_INCLUDE_DIR http_parser.h)
find_library(HttpParser_LIBRARY http_parser)
if(HttpParser_INCLUDE_DIR AND HttpParser_LIBRARY)
  add_library(http-parser UNKNOWN IMPORTED)
  set_target_properties(http-parser PROPERTIES
    IMPORTED_LOCATION ${HttpParser_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${HttpParser_INCLUDE_DIR})
endif()
weft_example_needs(http_server http-parser weft::tls)

find_package(CURL 7.81 QUIET)
find_package(LibXml2 QUIET)
weft_example_needs(crawler CURL::libcurl LibXml2::LibXml2)

include(WeftClients)
weft_example_needs(gateway weft::intercept weft::tls PkgConfig::Hiredis PkgConfig::Libpq CURL::libcurl)

find_package(ZLIB QUIET)
weft_example_needs(gzip_server ZLIB::ZLIB)
