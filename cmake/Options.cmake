# Compiler settings for everything in this project. None of them reaches a program that uses Cay.

# cay_check_compiler(LANGUAGE): stops the configuration unless the compiler is GCC 16+ or clang 22+.
function(cay_check_compiler language)
  set(id ${CMAKE_${language}_COMPILER_ID})
  set(version ${CMAKE_${language}_COMPILER_VERSION})
  if(NOT (id STREQUAL "GNU" AND version VERSION_GREATER_EQUAL 16)
     AND NOT (id STREQUAL "Clang" AND version VERSION_GREATER_EQUAL 22))
    message(FATAL_ERROR "Cay needs GCC 16 or clang 22, but ${CMAKE_${language}_COMPILER} is ${id} "
                        "${version}. Set CC and CXX, and configure a new build directory.")
  endif()
endfunction()
cay_check_compiler(C)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  # A parent that names no build type would otherwise get an unoptimised collector.
  add_compile_options(-O2)
  add_compile_definitions(NDEBUG)
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_definitions(_GNU_SOURCE)

# Callbacks have fixed signatures, so unused parameters are routine.
add_compile_options(-Wall -Wextra -Wshadow -Wundef -Wvla -Wformat=2 -Wno-unused-parameter
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(CAY_WERROR)
  add_compile_options(-Werror)
endif()

if(CAY_SANITIZE STREQUAL "address")
  set(CAY_SANITIZE_FLAGS -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(CAY_SANITIZE STREQUAL "thread")
  set(CAY_SANITIZE_FLAGS -fsanitize=thread)
elseif(CAY_SANITIZE)
  message(FATAL_ERROR "CAY_SANITIZE is '${CAY_SANITIZE}'; it takes address or thread")
endif()
if(CAY_SANITIZE)
  add_compile_options(${CAY_SANITIZE_FLAGS} -g -O1 -fno-omit-frame-pointer -UNDEBUG)
  add_link_options(${CAY_SANITIZE_FLAGS})
endif()
if(CAY_SANITIZE STREQUAL "thread")
  add_library(tsan_close OBJECT tests/tsan_close.c)
  set(is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
  link_libraries("$<BUILD_INTERFACE:$<${is_program}:$<TARGET_OBJECTS:tsan_close>>>")
endif()
