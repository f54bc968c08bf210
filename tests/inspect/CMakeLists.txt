cay_test(inspect_listing listing.c LIBRARIES scenario PkgConfig::CAY_UV)
cay_test(inspect_frozen frozen.c LIBRARIES scenario DEBUG_MODES pack)

add_executable(inspect_fixture fixture.c)
set_target_properties(inspect_fixture PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                  ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(inspect_fixture PRIVATE cay::cay Threads::Threads)
cay_command_test(inspect_formats COMMAND ${PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_formats.py
                                         $<TARGET_FILE:inspect_fixture> $<TARGET_FILE:cay-bench>)
# After an error cay-bench exits from inside an isolate, with a thread that is not yet joined.
set_property(TEST inspect_formats APPEND PROPERTY ENVIRONMENT
             TSAN_OPTIONS=halt_on_error=1:report_thread_leaks=0)

cay_test(inspect_callbacks callbacks.c LIBRARIES scenario)

# A sanitizer's shadow memory would make the core file huge.
if(NOT CAY_SANITIZE)
  add_executable(inspect_debuggee debuggee.c)
  set_target_properties(inspect_debuggee PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                    ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(inspect_debuggee PRIVATE -g -O0)
  target_link_libraries(inspect_debuggee PRIVATE cay::cay)
  cay_command_test(
    inspect_gdb COMMAND ${PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_gdb.py
                        ${PROJECT_SOURCE_DIR}/scripts/gdb/cay.py $<TARGET_FILE:inspect_debuggee>)
endif()
