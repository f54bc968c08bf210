cmake_minimum_required(VERSION 4.4)
project(
  cay
  VERSION 0.2.0
  DESCRIPTION "Isolates for C: private garbage-collected heaps that talk by messages"
  LANGUAGES C)

option(CAY_BUILD_PROGRAMS "Build the examples and cay-bench" ${PROJECT_IS_TOP_LEVEL})
option(CAY_BUILD_TESTS "Build the tests" OFF)
option(CAY_BUILD_PEERS "Build the benchmark peers that are written in C" OFF)
option(CAY_INSTALL "Install the libraries, headers and package files" ${PROJECT_IS_TOP_LEVEL})
option(CAY_WERROR "Treat warnings as errors" OFF)
set(CAY_SANITIZE "" CACHE STRING "address (with UBSan), thread, or empty for none")

include(GNUInstallDirs)
include(cmake/Options.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CAY_UV REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(CAY_CK REQUIRED IMPORTED_TARGET ck)

set(CAY_PACKAGE_DIRECTORY ${CMAKE_INSTALL_LIBDIR}/cmake/cay)
include(cmake/Library.cmake)
include(cmake/Extension.cmake)
add_subdirectory(extensions)

if(CAY_BUILD_PROGRAMS OR CAY_BUILD_TESTS)
  enable_language(CXX)
  cay_check_compiler(CXX)
  include(cmake/Programs.cmake)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()

if(CAY_BUILD_TESTS)
  enable_testing()
  include(cmake/Testing.cmake)
  add_subdirectory(tests)
endif()

if(CAY_INSTALL)
  include(cmake/Install.cmake)
endif()
