# The examples and cay-bench, run as their users run them.

set(programs words small chat bench load)
if(TARGET cay-frames)
  list(APPEND programs frames)
endif()
# Qt is not built with TSan, which would report races in it.
if(TARGET cay-bench-qt AND NOT CAY_SANITIZE STREQUAL "thread")
  list(APPEND programs search)
endif()

foreach(program ${programs})
  cay_command_test(programs.${program}
                   COMMAND ${PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${program}.py
                   ENVIRONMENT CAY_BUILD=${PROJECT_BINARY_DIR} CAY_SANITIZE=${CAY_SANITIZE})
endforeach()
