add_library(bench_common STATIC common/histogram.c common/host.c)
target_include_directories(bench_common PUBLIC common)

file(GLOB stress_sources CONFIGURE_DEPENDS stress/*.c)
add_executable(weft-stress ${stress_sources})
target_link_libraries(weft-stress PRIVATE bench_common weft::weft)

# weft's side of scripts/compare, which builds the other sides itself. It asks for these by name.
option(WEFT_BUILD_PEERS "Build and test weft's side of the comparison by default" OFF)
add_executable(peer-weft peers/weft/peer.c peers/weft/yardstick.c)
target_link_libraries(peer-weft PRIVATE bench_common weft::weft)

file(GLOB shape_sources CONFIGURE_DEPENDS peers/weft/shapes*.c)
add_executable(shapes-weft peers/weft/peer.c peers/c/leaves.c ${shape_sources})
target_link_libraries(shapes-weft PRIVATE bench_common weft::weft)

file(GLOB wide_sources CONFIGURE_DEPENDS peers/weft/wide*.c)
if(NOT TARGET weft::tls)
  list(FILTER wide_sources EXCLUDE REGEX "_tls\\.c$")
endif()
add_library(wide_objects OBJECT peers/weft/peer.c ${wide_sources})
target_link_libraries(wide_objects PUBLIC
  bench_common weft_headers $<TARGET_NAME_IF_EXISTS:OpenSSL::SSL>)
target_compile_definitions(wide_objects PRIVATE $<$<TARGET_EXISTS:weft::tls>:WITH_TLS>)

foreach(kind static shared)
  add_executable(wide-weft-${kind})
  target_link_libraries(wide-weft-${kind} PRIVATE
    wide_objects $<TARGET_NAME_IF_EXISTS:weft::tls_${kind}> weft::${kind})
endforeach()

if(NOT WEFT_BUILD_PEERS)
  set_target_properties(peer-weft shapes-weft wide_objects wide-weft-static wide-weft-shared
    PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

include(WeftClients)
if(WEFT_BUILD_PEERS AND TARGET PkgConfig::Hiredis AND TARGET PkgConfig::Libpq)
  add_executable(clients-weft clients/main.c)
  target_link_libraries(clients-weft PRIVATE weft::intercept PkgConfig::Hiredis PkgConfig::Libpq)
endif()
