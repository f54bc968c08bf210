# CPack: a Debian package with the libraries and their headers, and a source archive.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The Cay authors")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_VERBATIM_VARIABLES ON)

# The package holds the static libraries and the .pc files too, so it depends on the -dev packages.
set(debian_dependencies libc6-dev pkg-config libuv1-dev libck-dev)
foreach(extension ${CAY_EXTENSIONS})
  get_property(packages GLOBAL PROPERTY CAY_PACKAGES_${extension})
  list(APPEND debian_dependencies ${packages})
endforeach()
list(REMOVE_DUPLICATES debian_dependencies)
list(JOIN debian_dependencies ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_PACKAGE_NAME libcay-dev)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
file(WRITE ${PROJECT_BINARY_DIR}/triggers "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/triggers)

set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME cay-${PROJECT_VERSION})
string(REGEX QUOTE source_pattern ${PROJECT_SOURCE_DIR})
string(REGEX QUOTE binary_pattern ${PROJECT_BINARY_DIR})
set(CPACK_SOURCE_IGNORE_FILES "^${source_pattern}/(build(-[^/]*)?|\\.git)(/|$)" "^${binary_pattern}/"
                              "/(__pycache__|\\.mypy_cache|node_modules)(/|$)")
include(CPack)
