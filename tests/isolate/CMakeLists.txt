add_library(scenario STATIC scenario.c)
target_include_directories(scenario PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(scenario PUBLIC cay::cay PkgConfig::CMOCKA)

pkg_check_modules(GLIB REQUIRED IMPORTED_TARGET glib-2.0)

foreach(name lifecycle control failure timers offload)
  cay_test(isolate_${name} ${name}.c LIBRARIES scenario PkgConfig::CAY_UV DEBUG_MODES verify lightweight,pack)
endforeach()
cay_test(isolate_hosts hosts.c LIBRARIES scenario PkgConfig::CAY_UV PkgConfig::GLIB)
