# Verifying the whole heap at each allocation can take minutes under TSan.
set(stress stress,verify)
if(CAY_SANITIZE STREQUAL "thread")
  set(stress stress)
endif()
cay_test(model model.c LIBRARIES stress_model DEBUG_MODES verify ${stress} interleave,verify pack)
