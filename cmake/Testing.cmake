# How tests are declared. Each runs in a process of its own, with a time limit.

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_program(PYTHON python3 REQUIRED)
# For the tests that run compilers themselves. Debian's unversioned clang is too old.
find_program(CAY_CLANG NAMES clang-22 clang REQUIRED)
find_program(CAY_CLANGXX NAMES clang++-22 clang++ REQUIRED)

if(CAY_SANITIZE STREQUAL "address")
  # cmocka's signal handlers would hide ASan's report.
  set(CAY_TEST_ENVIRONMENT ASAN_OPTIONS=handle_segv=2:detect_stack_use_after_return=1
                           UBSAN_OPTIONS=print_stacktrace=1)
elseif(CAY_SANITIZE STREQUAL "thread")
  set(CAY_TEST_ENVIRONMENT TSAN_OPTIONS=halt_on_error=1)
  # TSan cannot place its shadow memory under the widest address randomisation.
  set(CAY_TEST_LAUNCHER setarch -R)
endif()

# cay_command_test(NAME COMMAND WORD... [ENVIRONMENT NAME=VALUE...] [TIMEOUT SECONDS])
function(cay_command_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "COMMAND;ENVIRONMENT")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  add_test(NAME ${name} COMMAND ${CAY_TEST_LAUNCHER} ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${arg_TIMEOUT})
  set_property(TEST ${name} PROPERTY ENVIRONMENT ${CAY_TEST_ENVIRONMENT} ${arg_ENVIRONMENT})
endfunction()

# cay_test(NAME SOURCE... [INTERNAL] [LIBRARIES LIBRARY...] [ENVIRONMENT NAME=VALUE...]
#          [DEBUG_MODES MODE...] [TIMEOUT SECONDS])
#
# A cmocka program, as the target test_NAME and the test NAME. INTERNAL links the library's objects,
# so that the test can call what is not exported. Each of DEBUG_MODES adds the test NAME.MODE, which
# runs the same program with CAY_DEBUG=MODE.
function(cay_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "INTERNAL" "TIMEOUT"
                        "SOURCES;LIBRARIES;ENVIRONMENT;DEBUG_MODES")
  set(target test_${name})
  add_executable(${target} ${arg_UNPARSED_ARGUMENTS} ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES} PkgConfig::CMOCKA Threads::Threads m)
  if(arg_INTERNAL)
    target_link_libraries(${target} PRIVATE cay_objects)
  else()
    target_link_libraries(${target} PRIVATE cay::cay)
  endif()

  set(run COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${target}>)
  if(arg_TIMEOUT)
    list(APPEND run TIMEOUT ${arg_TIMEOUT})
  endif()
  cay_command_test(${name} ${run} ENVIRONMENT ${arg_ENVIRONMENT})
  if(CAY_SANITIZE STREQUAL "thread")
    # These modes check the owner's own work, and take minutes under TSan.
    list(REMOVE_ITEM arg_DEBUG_MODES stress verify stress,verify)
  endif()
  foreach(mode ${arg_DEBUG_MODES})
    cay_command_test(${name}.${mode} ${run} ENVIRONMENT ${arg_ENVIRONMENT} CAY_DEBUG=${mode})
  endforeach()
endfunction()
