if(NOT TARGET cay-http)
  return()
endif()

# cay-http itself, linked with an isolate that churns a large heap.
get_target_property(sources cay-http SOURCES)
get_target_property(libraries cay-http LINK_LIBRARIES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/examples/http/)
cay_program(cay-http-churn churn.c ${sources} LIBRARIES ${libraries})
