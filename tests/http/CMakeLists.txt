if(NOT TARGET cay-http)
  return()
endif()
foreach(suite routes wrk)
  cay_command_test(http.${suite}
                   COMMAND ${PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py
                   ENVIRONMENT CAY_HTTP=$<TARGET_FILE:cay-http>)
endforeach()
cay_command_test(http.routes.pack COMMAND ${PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_routes.py
                 ENVIRONMENT CAY_HTTP=$<TARGET_FILE:cay-http> CAY_DEBUG=pack)
