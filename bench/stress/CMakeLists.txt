file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/command\\.c$")
# The objects of libcay-cbor, because this is linked with both forms of libcay.
add_library(stress_model STATIC ${sources} $<TARGET_OBJECTS:cay_cbor_objects>)
target_include_directories(stress_model PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(stress_model PUBLIC PkgConfig::CAY_UV Threads::Threads)
