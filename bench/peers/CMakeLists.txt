# The peers written in C. The script `build` beside this file builds the others.

function(cay_peer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;OPTIONS")
  add_executable(peer_${name} ${arg_UNPARSED_ARGUMENTS})
  set_target_properties(
    peer_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/peers/c)
  target_compile_options(peer_${name} PRIVATE ${arg_OPTIONS})
  target_link_libraries(peer_${name} PRIVATE bench_workload Threads::Threads ${arg_LIBRARIES})
endfunction()

cay_peer(floor c/floor.c)
cay_peer(libuv c/libuv.c LIBRARIES PkgConfig::CAY_UV)
cay_peer(libuv_pong c/libuv_pong.c LIBRARIES PkgConfig::CAY_UV)
cay_peer(zeromq c/zeromq.c LIBRARIES zmq OPTIONS -fno-builtin-malloc)
cay_peer(boehm c/heap.c ${programs} LIBRARIES gc OPTIONS -DPEER -DUSE_BOEHM)
cay_peer(mimalloc c/heap.c ${programs} LIBRARIES mimalloc OPTIONS -DPEER)

# Cay against itself: the workloads on the shared library.
cay_peer(cay-shared ../main.c LIBRARIES bench_parts cay::shared m)

# Cay against itself: thread isolates in place of lightweight ones.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/peers/c/cay-threads
     CONTENT "#!/bin/sh\nexec '$<TARGET_FILE:cay-bench>' --threads \"$@\"\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                      WORLD_EXECUTE)
