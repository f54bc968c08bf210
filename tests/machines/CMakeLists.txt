# Constrained machines. Each has tests of its own limit, and most also run the random model.

cay_test(machines_limits limits.c LIBRARIES scenario)
cay_test(machines_cgroup cgroup.c LIBRARIES scenario)
target_link_options(test_machines_cgroup PRIVATE LINKER:--wrap=fopen)
foreach(layout version_1 hidden_parent)
  cay_command_test(machines_cgroup.${layout} COMMAND $<TARGET_FILE:test_machines_cgroup> ${layout})
endforeach()

set(on ${CMAKE_CURRENT_SOURCE_DIR}/on.sh)
foreach(machine one_core small_address_space few_descriptors small_stack)
  cay_command_test(machines.${machine} COMMAND ${on} ${machine} $<TARGET_FILE:test_model>)
endforeach()

foreach(test heap_objects heap_weak heap_resources ports_calls isolate_failure io_streams)
  cay_command_test(machines.valgrind.${test}
                   COMMAND ${on} valgrind $<TARGET_FILE:test_${test}>)
endforeach()
