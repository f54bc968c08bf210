add_subdirectory(heap)
add_subdirectory(ports)
add_subdirectory(isolate)
add_subdirectory(io)
add_subdirectory(model)
add_subdirectory(programs)
add_subdirectory(cache)

# These drive compilers themselves, against the library as it is released.
if(NOT CAY_SANITIZE)
  add_subdirectory(compile)
  add_subdirectory(package)
  add_subdirectory(spin)
endif()
