# TSan cannot follow descriptors that raw system calls create.
if(CAY_SANITIZE STREQUAL "thread")
  return()
endif()

file(GLOB cases CONFIGURE_DEPENDS *_cases.c)
cay_test(system sweep.c injection.c ${cases} TIMEOUT 600 LIBRARIES PkgConfig::CAY_UV ${CMAKE_DL_LIBS})
foreach(function malloc calloc realloc reallocarray aligned_alloc strdup strndup
                asprintf __asprintf_chk free tsearch
                mmap munmap fopen pthread_create pthread_getattr_np)
  target_link_options(test_system PRIVATE LINKER:--wrap=${function})
endforeach()
target_link_libraries(test_system PRIVATE cay::cbor)
if(TARGET cay_nats)
  target_compile_definitions(test_system PRIVATE HAS_NATS)
  target_link_libraries(test_system PRIVATE nats_harness cay::nats)
endif()
if(CAY_SANITIZE)
  target_compile_definitions(test_system PRIVATE UNDER_ASAN)
endif()

cay_test(system_idle idle.c LIBRARIES scenario)
