# Tests of what compilers accept from programs that use Cay, and of the code that they generate.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(include ${PROJECT_SOURCE_DIR}/include)

set(names gcc clang g++ clang++)
set(compilers gcc ${CAY_CLANG} g++ ${CAY_CLANGXX})
set(languages c c c++ c++)
foreach(name compiler language IN ZIP_LISTS names compilers languages)
  foreach(level O0 O2 O3-lto)
    string(REPLACE "-lto" ";-flto" flags -${level})
    cay_command_test(
      offset_loops.${name}.${level}
      COMMAND ${PYTHON} ${here}/offset_loops.py ${compiler} ${language} ${flags} -I${include}
              $<TARGET_FILE:cay> ${CAY_UV_LDFLAGS} ${CAY_CK_LDFLAGS} -lm)
  endforeach()
  cay_command_test(rejected.${name} COMMAND ${here}/rejected.sh ${compiler} ${language}
                                            -I${include})
  if(language STREQUAL "c++")
    cay_command_test(rejected_captures.${name} COMMAND ${here}/rejected_captures.sh ${compiler}
                                                       -I${include})
  endif()
endforeach()

cay_test(raw_fields raw_fields.c DEBUG_MODES stress)

cay_test(register_roots register_roots.c DEBUG_MODES stress)
target_compile_options(test_register_roots PRIVATE -O2 -fomit-frame-pointer)

cay_command_test(samples COMMAND ${PYTHON} ${here}/samples.py ${PROJECT_SOURCE_DIR}
                                 $<TARGET_FILE_DIR:cay_shared>)
cay_command_test(include_order COMMAND ${here}/include_order.sh ${PROJECT_SOURCE_DIR})
