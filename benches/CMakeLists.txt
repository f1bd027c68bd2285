add_library(bench_common STATIC common/histogram.c common/host.c)
target_include_directories(bench_common PUBLIC common)

add_executable(peer-weft peers/weft/peer.c peers/weft/yardstick.c)
target_link_libraries(peer-weft PRIVATE bench_common weft::weft)
