# Tests of Cay as C++ programs use it.

cay_test(cpp_unwinding unwinding.cpp c_frames.c no_unwind_table.c LIBRARIES scenario)
set_source_files_properties(
  no_unwind_table.c PROPERTIES COMPILE_OPTIONS
                               "-fno-exceptions;-fno-unwind-tables;-fno-asynchronous-unwind-tables")
cay_test(cpp_exceptions exceptions.cpp LIBRARIES scenario)
cay_test(cpp_cooperative cooperative.c LIBRARIES scenario)
cay_test(cpp_references references.cpp LIBRARIES scenario DEBUG_MODES stress)
cay_test(cpp_lambdas lambdas.cpp LIBRARIES scenario DEBUG_MODES stress)

# A sanitizer's runtime would load the unwinder at start-up.
if(NOT CAY_SANITIZE)
  add_library(cpp_plugin MODULE plugin.cpp)
  target_link_libraries(cpp_plugin PRIVATE cay::shared)
  add_executable(cpp_plugin_host plugin_host.c)
  set_target_properties(cpp_plugin_host PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                   ${PROJECT_BINARY_DIR}/tests)
  target_compile_definitions(cpp_plugin_host PRIVATE PLUGIN_PATH="$<TARGET_FILE:cpp_plugin>")
  target_link_libraries(cpp_plugin_host PRIVATE cay::shared PkgConfig::CMOCKA)
  add_dependencies(cpp_plugin_host cpp_plugin)
  cay_command_test(cpp_plugin COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:cpp_plugin_host>)
endif()
