# A user's project. It fetches Cay from CAY_URL if that is set, and otherwise finds it installed.
cmake_minimum_required(VERSION 4.4)
project(consumer C)

if(CAY_URL)
  include(FetchContent)
  FetchContent_Declare(cay GIT_REPOSITORY ${CAY_URL} GIT_TAG main)
  FetchContent_MakeAvailable(cay)
else()
  find_package(cay 0.1 REQUIRED COMPONENTS ${EXTENSIONS})
endif()

add_executable(hello hello.c)
target_link_libraries(hello PRIVATE cay::cay)
add_executable(hello_shared hello.c)
target_link_libraries(hello_shared PRIVATE cay::shared)

foreach(extension ${EXTENSIONS})
  foreach(target ${extension} ${extension}_shared)
    add_executable(${target} ${extension}.c)
    target_link_libraries(${target} PRIVATE cay::${target})
  endforeach()
endforeach()
