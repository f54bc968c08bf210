pkg_check_modules(QT_CONCURRENT QUIET IMPORTED_TARGET Qt6Concurrent)
if(TARGET search_parts AND QT_CONCURRENT_FOUND)
  cay_program(cay-bench-qt main.cpp qt_engine.cpp LIBRARIES search_parts PkgConfig::QT_CONCURRENT)
endif()
