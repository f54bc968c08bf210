add_library(bench_workload STATIC workload.c)
target_include_directories(bench_workload PUBLIC .)

set(programs programs/interpreter.c programs/rewire.c programs/splay.c)
list(TRANSFORM programs PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)

# All of cay-bench, which is linked once with each form of the library.
file(GLOB workloads CONFIGURE_DEPENDS workloads/*.c)
add_library(bench_parts OBJECT collector.c sweep/kernel.c sweep/main.c ${workloads} ${programs})
target_include_directories(bench_parts PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(bench_parts PUBLIC ${CMAKE_DL_LIBS} bench_workload PkgConfig::CAY_UV)

add_subdirectory(cbor)
add_subdirectory(http)
add_subdirectory(load)
add_subdirectory(qt)
add_subdirectory(stress)
target_sources(bench_parts PRIVATE stress/command.c)
target_link_libraries(bench_parts PUBLIC stress_model)

pkg_check_modules(GOBJECT QUIET IMPORTED_TARGET gobject-2.0>=2.68)
if(GOBJECT_FOUND)
  file(GLOB features CONFIGURE_DEPENDS features/*.c)
  target_sources(bench_parts PRIVATE ${features})
  target_compile_definitions(bench_parts PUBLIC BENCH_HAS_GLIB)
  target_link_libraries(bench_parts PUBLIC PkgConfig::GOBJECT)
else()
  cay_report_skipped("`cay-bench features`" libglib2.0-dev)
endif()

cay_program(cay-bench main.c LIBRARIES bench_parts)
add_subdirectory(nats)

find_package(OpenMP QUIET COMPONENTS C)
if(OpenMP_C_FOUND AND NOT CAY_SANITIZE)
  add_executable(cay-bench-parallel parallel.c)
  target_link_libraries(cay-bench-parallel PRIVATE cay::cay bench_workload OpenMP::OpenMP_C)
endif()

if(CAY_BUILD_PEERS OR (CAY_BUILD_TESTS AND NOT CAY_SANITIZE))
  add_subdirectory(peers)
endif()
