# Optional libraries under extensions/, and the record of the optional parts that a build skips.

# ./run prints this file after a build.
set(CAY_SKIPPED_PARTS_FILE ${PROJECT_BINARY_DIR}/skipped-parts.txt)
file(WRITE ${CAY_SKIPPED_PARTS_FILE} "")

# cay_report_skipped(PART PACKAGE...): says that PART is not built, and which Debian packages it needs.
function(cay_report_skipped part)
  list(JOIN ARGN " " packages)
  set(line "skipped ${part}: install ${packages}")
  message(STATUS ${line})
  file(APPEND ${CAY_SKIPPED_PARTS_FILE} "${line}\n")
endfunction()

# cay_add_extension(NAME DESCRIPTION TEXT SOURCES FILE... [MODULES MODULE...] [PACKAGES PACKAGE...]
#                   [EXTENSIONS NAME...])
#
# Builds libcay-NAME.a and .so as cay::NAME and cay::NAME_shared, from the object library
# cay_NAME_objects. Installs them with include/cay/NAME.h, cay-NAME.pc and the find_package component
# NAME. MODULES are the pkg-config modules that it links, such as openssl>=3, and become the target
# PkgConfig::CAY_<NAME>. PACKAGES are the Debian packages to install when it is skipped. EXTENSIONS
# are the extensions that it links, which must be added first. If a dependency is missing, no target
# is defined. libcay exports nothing of base/, so list the base/ files that it calls in SOURCES.
function(cay_add_extension name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "DESCRIPTION" "SOURCES;MODULES;PACKAGES;EXTENSIONS")
  string(TOUPPER CAY_${name} prefix)
  set(target cay_${name})
  set(dependencies Threads::Threads m)
  set(is_buildable TRUE)
  if(arg_MODULES)
    pkg_check_modules(${prefix} QUIET IMPORTED_TARGET GLOBAL ${arg_MODULES})
    set(is_buildable ${${prefix}_FOUND})
    list(APPEND dependencies PkgConfig::${prefix})
  endif()
  foreach(extension ${arg_EXTENSIONS})
    get_property(packages GLOBAL PROPERTY CAY_PACKAGES_${extension})
    list(APPEND arg_PACKAGES ${packages})
    if(NOT TARGET cay_${extension})
      set(is_buildable FALSE)
    endif()
  endforeach()
  list(REMOVE_DUPLICATES arg_PACKAGES)
  set_property(GLOBAL PROPERTY CAY_PACKAGES_${name} ${arg_PACKAGES})
  if(NOT is_buildable)
    cay_report_skipped(libcay-${name} ${arg_PACKAGES})
    return()
  endif()

  cay_add_libraries(cay-${name})
  target_sources(${target}_objects PRIVATE ${arg_SOURCES})
  target_link_libraries(${target}_objects PUBLIC ${dependencies})
  list(TRANSFORM arg_EXTENSIONS PREPEND cay_ OUTPUT_VARIABLE static_libraries)
  list(APPEND static_libraries cay)
  list(TRANSFORM static_libraries APPEND _shared OUTPUT_VARIABLE shared_libraries)
  target_link_libraries(${target} PUBLIC ${static_libraries} PRIVATE ${dependencies})
  target_link_libraries(${target}_shared PUBLIC ${shared_libraries} PRIVATE ${dependencies})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  set_target_properties(${target}_shared PROPERTIES EXPORT_NAME ${name}_shared INSTALL_RPATH $ORIGIN)
  add_library(cay::${name} ALIAS ${target})
  add_library(cay::${name}_shared ALIAS ${target}_shared)
  set_property(GLOBAL APPEND PROPERTY CAY_EXTENSIONS ${name})
  if(NOT CAY_INSTALL)
    return()
  endif()

  set(pc_requires "cay = ${PROJECT_VERSION}")
  foreach(extension ${arg_EXTENSIONS})
    string(APPEND pc_requires ", cay-${extension} = ${PROJECT_VERSION}")
  endforeach()
  list(JOIN arg_MODULES ", " pc_requires_private)
  string(REPLACE ">=" " >= " pc_requires_private "${pc_requires_private}")
  list(JOIN arg_PACKAGES " " packages)
  set(output ${PROJECT_BINARY_DIR}/cay-${name})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/cay-extension.pc.in ${output}.pc @ONLY)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/cay-extension.cmake.in ${output}.cmake @ONLY)
  install(FILES ${PROJECT_SOURCE_DIR}/include/cay/${name}.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/cay)
  install(TARGETS ${target} ${target}_shared EXPORT cay-${name}-targets)
  install(EXPORT cay-${name}-targets NAMESPACE cay:: DESTINATION ${CAY_PACKAGE_DIRECTORY})
  install(FILES ${output}.cmake DESTINATION ${CAY_PACKAGE_DIRECTORY})
  install(FILES ${output}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
