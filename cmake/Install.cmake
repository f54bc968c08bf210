# Installs the headers, both libraries and their package files, and describes the CPack packages.
# cay_add_extension installs each extension.

include(CMakePackageConfigHelpers)

# An extension's header is installed only with its library.
file(GLOB extension_directories LIST_DIRECTORIES true RELATIVE ${PROJECT_SOURCE_DIR}/extensions
     extensions/*)
list(JOIN extension_directories "|" extension_names)
install(DIRECTORY include/cay TYPE INCLUDE REGEX "/cay/(${extension_names})\\.h$" EXCLUDE)
install(FILES LICENSE CHANGELOG.md TYPE DOC)
install(TARGETS cay cay_shared EXPORT cay-targets)
install(EXPORT cay-targets NAMESPACE cay:: DESTINATION ${CAY_PACKAGE_DIRECTORY})

get_property(CAY_EXTENSIONS GLOBAL PROPERTY CAY_EXTENSIONS)
configure_file(cmake/cay-config.cmake.in cay-config.cmake @ONLY)
# A minor release keeps source compatibility. It changes the soname, because option structs grow.
write_basic_package_version_file(cay-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/cay-config.cmake ${PROJECT_BINARY_DIR}/cay-config-version.cmake
        DESTINATION ${CAY_PACKAGE_DIRECTORY})

# Paths are relative to the .pc file, so that `cmake --install --prefix` and moving the tree work.
file(RELATIVE_PATH CAY_PC_TO_INCLUDE ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/cay.pc.in cay.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/cay.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()

# gdb loads the second copy by itself with libcay.so. A statically linked program needs the first.
install(FILES scripts/gdb/cay.py DESTINATION ${CMAKE_INSTALL_DATADIR}/cay/gdb)
install(
  FILES scripts/gdb/cay.py
  DESTINATION ${CMAKE_INSTALL_DATADIR}/gdb/auto-load${CMAKE_INSTALL_FULL_LIBDIR}
  RENAME libcay.so.${PROJECT_VERSION}-gdb.py)
