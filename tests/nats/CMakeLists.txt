if(NOT TARGET cay_nats)
  return()
endif()

cay_program(nats_peer peer.c LIBRARIES cay::nats)
set_target_properties(nats_peer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Debian keeps this Go library without the version that ends its import path.
set(go_libraries /usr/share/gocode)
set(go_links ${CMAKE_CURRENT_BINARY_DIR}/go)
set(cbor src/github.com/fxamacker/cbor)
file(MAKE_DIRECTORY ${go_links}/${cbor})
file(CREATE_LINK ${go_libraries}/${cbor} ${go_links}/${cbor}/v2 SYMBOLIC)

add_library(nats_harness STATIC harness.c mock_server.c ../isolate/scenario.c)
target_include_directories(nats_harness PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(nats_harness PUBLIC PkgConfig::CMOCKA)
target_compile_definitions(nats_harness PRIVATE PEER_PROGRAM="$<TARGET_FILE:nats_peer>"
                                                GO_PATH="${go_links}:${go_libraries}")
add_dependencies(nats_harness nats_peer)

foreach(suite ports names refusals losses handshakes security scale)
  cay_test(nats.${suite} ${suite}.c LIBRARIES nats_harness cay::nats)
endforeach()
pkg_check_modules(TEST_OPENSSL REQUIRED IMPORTED_TARGET openssl)
target_link_libraries(test_nats.security PRIVATE PkgConfig::TEST_OPENSSL)
target_link_options(test_nats.handshakes PRIVATE LINKER:--wrap=getaddrinfo)
if(CAY_SANITIZE)
  target_compile_definitions(test_nats.scale PRIVATE ISOLATE_COUNT=5000)
endif()
cay_test(nats.programs programs.c LIBRARIES nats_harness cay::nats)
add_dependencies(test_nats.programs cay-bench cay-nats-shop)
target_compile_definitions(test_nats.programs PRIVATE BENCH_PROGRAM="$<TARGET_FILE:cay-bench>"
                                                      SHOP_PROGRAM="$<TARGET_FILE:cay-nats-shop>")
foreach(test test_nats.programs test_nats.security)
  target_compile_definitions(${test} PRIVATE SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
endforeach()

# These call internal functions. The peer in nats.protocol is built on nats.c.
cay_test(nats.protocol protocol.c LIBRARIES nats_harness cay_nats_objects cay::tls PkgConfig::LIBNATS)
cay_test(nats.parsers parsers.c LIBRARIES nats_harness cay_nats_objects cay::tls)

if(CAY_SANITIZE STREQUAL "address" AND CMAKE_C_COMPILER_ID STREQUAL "Clang")
  set(parsers client/credentials.c client/handshake.c client/parser.c client/url.c wire.c)
  list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/extensions/nats/)
  cay_program(fuzz-nats fuzz_parsers.c ${parsers} $<TARGET_PROPERTY:cay_cbor_objects,SOURCES>
              LIBRARIES PkgConfig::CAY_NATS)
  target_include_directories(fuzz-nats PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(fuzz-nats PRIVATE CAY_VERSION_TEXT="fuzz")
  target_compile_options(fuzz-nats PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz-nats PRIVATE -fsanitize=fuzzer)
  cay_command_test(nats.fuzz COMMAND $<TARGET_FILE:fuzz-nats> -seed=1 -runs=50000 -max_len=512
                                     -dict=${CMAKE_CURRENT_SOURCE_DIR}/parsers.dict)
endif()

if(CAY_INSTALL AND NOT CAY_SANITIZE)
  cay_command_test(nats.package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package.sh
                                                    ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(nats.package PROPERTIES RESOURCE_LOCK install)
endif()
