# cay_program(NAME SOURCE... [LIBRARIES LIBRARY...]): a program on the public API alone.
function(cay_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE cay::cay Threads::Threads m ${arg_LIBRARIES})
endfunction()
