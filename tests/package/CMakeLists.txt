# Cay as its users get it: packaged, installed or fetched, and used from outside the checkout.
if(NOT CAY_INSTALL)
  return()
endif()

get_property(extensions GLOBAL PROPERTY CAY_EXTENSIONS)
foreach(check build exports headers pkg_config static_pkg_config find_package missing_dependency
              fetch_content cplusplus dlopen plugin)
  cay_command_test(
    package.${check}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${check} ${PROJECT_SOURCE_DIR}
            ${PROJECT_BINARY_DIR} ${extensions}
    ENVIRONMENT CLANGXX=${CAY_CLANGXX} TIMEOUT 600)
  if(NOT check STREQUAL "build")
    set_tests_properties(package.${check} PROPERTIES FIXTURES_REQUIRED packages)
  endif()
endforeach()
set_tests_properties(package.build PROPERTIES FIXTURES_SETUP packages)
# Installing rewrites the build's install manifest.
set_tests_properties(package.build package.find_package PROPERTIES RESOURCE_LOCK install)
