foreach(name frozen parallel jobs)
  cay_test(runtime_${name} ${name}.c LIBRARIES scenario DEBUG_MODES verify lightweight,pack)
endforeach()
cay_test(runtime_frozen_lifetime frozen_lifetime.c LIBRARIES scenario DEBUG_MODES verify interleave lightweight,pack)
cay_test(runtime_threads threads.c LIBRARIES scenario)

# The sanitizers' runtimes do not support starting threads in the child of a threaded process.
if(NOT CAY_SANITIZE)
  cay_test(runtime_fork fork.c LIBRARIES scenario)
endif()
