set(suites commands failures transactions parity)
if(NOT CAY_SANITIZE)
  list(APPEND suites clients) # these send no command that the others do not
endif()
foreach(suite ${suites})
  cay_command_test(cache.${suite}
                   COMMAND ${PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py
                   ENVIRONMENT CAY_CACHE=$<TARGET_FILE:cay-cache>
                               CAY_REDIS_CLIENTS=${PROJECT_SOURCE_DIR}/build/cache-clients)
endforeach()

if(CAY_SANITIZE STREQUAL "address" AND CMAKE_C_COMPILER_ID STREQUAL "Clang")
  cay_program(fuzz-cache fuzz_protocol.c ${PROJECT_SOURCE_DIR}/examples/cache/protocol.c)
  cay_program(fuzz-cache-commands fuzz_commands.c LIBRARIES cache_shard)
  foreach(fuzzer fuzz-cache fuzz-cache-commands)
    target_include_directories(${fuzzer} PRIVATE ${PROJECT_SOURCE_DIR})
    target_compile_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
  endforeach()
  cay_command_test(cache.fuzz COMMAND $<TARGET_FILE:fuzz-cache> -seed=1 -runs=30000
                                      -dict=${CMAKE_CURRENT_SOURCE_DIR}/protocol.dict)
  cay_command_test(cache.fuzz_commands
                   COMMAND $<TARGET_FILE:fuzz-cache-commands> -seed=1 -runs=3000 -len_control=0
                           -max_len=256 -dict=${CMAKE_CURRENT_SOURCE_DIR}/commands.dict)
endif()
