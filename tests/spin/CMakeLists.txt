foreach(model close marking scheduler wake)
  cay_command_test(spin.${model} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh
                                         ${CMAKE_CURRENT_SOURCE_DIR}/${model}.pml)
endforeach()
