cay_test(cbor.decoder decoder.c graphs.c LIBRARIES scenario cay::cbor DEBUG_MODES stress)
cay_test(cbor.round_trip round_trip.c graphs.c LIBRARIES scenario cay_cbor_objects)
cay_test(cbor.files files.c graphs.c LIBRARIES scenario cay::cbor)
target_compile_definitions(test_cbor.files
                           PRIVATE VERSION_1_FILE="${CMAKE_CURRENT_SOURCE_DIR}/version1.cbor")

if(CAY_SANITIZE STREQUAL "address" AND CMAKE_C_COMPILER_ID STREQUAL "Clang")
  cay_program(fuzz-cbor fuzz_decoder.c graphs.c $<TARGET_PROPERTY:cay_cbor_objects,SOURCES>)
  target_include_directories(fuzz-cbor PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(fuzz-cbor PRIVATE -fsanitize=fuzzer -fno-strict-aliasing)
  target_link_options(fuzz-cbor PRIVATE -fsanitize=fuzzer)
  cay_command_test(cbor.fuzz COMMAND $<TARGET_FILE:fuzz-cbor> -seed=1 -runs=20000 -max_len=1024
                                     -dict=${CMAKE_CURRENT_SOURCE_DIR}/decoder.dict)
endif()
