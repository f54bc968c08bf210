pkg_check_modules(QT_WIDGETS QUIET IMPORTED_TARGET GLOBAL Qt6Widgets>=6.2)
if(NOT QT_WIDGETS_FOUND)
  cay_report_skipped(cay-search qt6-base-dev)
  return()
endif()

add_library(search_parts STATIC cay_engine.cpp search_window.cpp)
target_include_directories(search_parts PUBLIC .)
target_link_libraries(search_parts PUBLIC cay::cay PkgConfig::QT_WIDGETS)
target_compile_options(search_parts PUBLIC -fPIC) # Qt's libraries forbid copy relocations
cay_program(cay-search main.cpp LIBRARIES search_parts)
