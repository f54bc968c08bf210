# libcay. The sources of all layers form cay_objects, from which both libraries are made.

# cay_hide_internals(OBJECTS OUTPUT): merges an object library into one object file in which only
# the exported symbols are global, so that an archive's internals cannot clash with a program's.
function(cay_hide_internals objects output)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_LINKER} -r -o ${output} $<TARGET_OBJECTS:${objects}>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${output}
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# cay_add_libraries(NAME): makes the object library NAME_objects (a '-' in NAME becomes '_'), and
# from it libNAME.a and libNAME.so, as the targets NAME and NAME_shared.
function(cay_add_libraries name)
  string(REPLACE "-" "_" target ${name})
  set(objects ${target}_objects)
  add_library(${objects} OBJECT)
  set_target_properties(
    ${objects} PROPERTIES C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON
                          INTERPROCEDURAL_OPTIMIZATION OFF)
  target_include_directories(${objects} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(
    ${objects}
    PUBLIC -fno-strict-aliasing
    PRIVATE -fno-lto -fno-semantic-interposition -ftls-model=initial-exec)

  set(merged ${CMAKE_CURRENT_BINARY_DIR}/${target}.o)
  cay_hide_internals(${objects} ${merged})
  add_library(${target} STATIC ${merged})
  add_library(${target}_shared SHARED $<TARGET_OBJECTS:${objects}>)
  set_target_properties(
    ${target}_shared PROPERTIES VERSION ${PROJECT_VERSION}
                                SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  # Threads may outlive a dlclose, so the code stays mapped.
  target_link_options(${target}_shared PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  foreach(library ${target} ${target}_shared)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C)
    target_include_directories(
      ${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  endforeach()
endfunction()

cay_add_libraries(cay)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS base/*.c heap/*.c ports/*.c isolate/*.c runtime/*.c)
target_sources(cay_objects PRIVATE ${sources})
set(dependencies PkgConfig::CAY_UV PkgConfig::CAY_CK Threads::Threads m)
target_link_libraries(cay_objects PUBLIC ${dependencies})
target_compile_definitions(cay_objects PRIVATE CAY_LIBRARY_)
target_link_libraries(cay PRIVATE ${dependencies})
target_link_libraries(cay_shared PRIVATE ${dependencies})

# Only with this flag does a C compiler emit code that runs `cleanup` attributes during unwinding.
foreach(library cay cay_shared)
  target_compile_options(${library} INTERFACE $<$<COMPILE_LANGUAGE:C>:-fexceptions>)
endforeach()

set_target_properties(cay_shared PROPERTIES EXPORT_NAME shared)
add_library(cay::cay ALIAS cay)
add_library(cay::shared ALIAS cay_shared)
