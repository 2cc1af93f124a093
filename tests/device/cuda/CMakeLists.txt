# For test_driver_only.py, in every build.
function(driver_plugin name forgets_scale)
  add_library(test_plugin_${name} MODULE EXCLUDE_FROM_ALL driver_plugin/attention.c)
  target_link_libraries(test_plugin_${name} PRIVATE sdpa_plugin_header sdpa_emulated_driver)
  target_compile_definitions(test_plugin_${name} PRIVATE FORGETS_SCALE=${forgets_scale})
  set_target_properties(test_plugin_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name} C_STANDARD 11)
  add_dependencies(tests test_plugin_${name})
endfunction()
driver_plugin(ptx 0)
driver_plugin(unscaled 1)

if(NOT SDPA_HAS_CUDA)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/tests/emulator/emulate.cmake)

# Objects, because each is linked twice: for the emulator or a simulation, and for a real GPU.
function(twice_linked name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL any_gpu/${name}.cpp)
  target_compile_options(${name} PRIVATE -O0)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PUBLIC Catch2::Catch2WithMain sdpa_device_cuda ${ARGN})
endfunction()
twice_linked(timer_cases)
twice_linked(library_cases sdpa_conformance)

add_library(fake_nvml SHARED EXCLUDE_FROM_ALL fake_nvml/nvml.c)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1)

add_library(architecture_probe OBJECT EXCLUDE_FROM_ALL architecture_probe.cu)
set_target_properties(architecture_probe PROPERTIES CUDA_ARCHITECTURES "75-virtual;80-virtual;90-virtual")

sdpa_test(cuda_device architecture_probe timer_cases sdpa_backends sdpa_device fake_nvml)
# It has cuda.h, whose functions the stand-in driver declares with our types.
set_source_files_properties(driver_abi_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_options(test_cuda_device PRIVATE LINKER:--no-as-needed)
sdpa_emulate(test_cuda_device)
foreach(gpu sm_75 sm_86 sm_90)
  add_test(NAME cuda_device_${gpu} COMMAND test_cuda_device [architecture])
  set_tests_properties(cuda_device_${gpu} PROPERTIES ENVIRONMENT SDPA_EMULATED_GPU=${gpu})
endforeach()

foreach(name test_emulated_gpu test_gpu)
  add_executable(${name} EXCLUDE_FROM_ALL)
  target_link_libraries(${name} PRIVATE library_cases sdpa_conformance)
  add_dependencies(tests ${name})
endforeach()
sdpa_emulate(test_emulated_gpu)
add_test(NAME conformance_emulated_forward COMMAND test_emulated_gpu ~[backward])
add_test(NAME conformance_emulated_backward COMMAND test_emulated_gpu [backward])
add_test(NAME conformance_gpu COMMAND test_gpu)
set_tests_properties(conformance_emulated_forward conformance_emulated_backward conformance_gpu
                     PROPERTIES ENVIRONMENT SDPA_TEST_DEVICE=cuda)
# Only a real GPU may be absent. 4 is Catch2's code for "every test was skipped".
set_property(TEST conformance_gpu APPEND PROPERTY ENVIRONMENT SDPA_TEST_DEVICE_MAY_LACK=1)
set_tests_properties(conformance_gpu PROPERTIES SKIP_RETURN_CODE 4)

# emulated_variant(NAME BACKEND GPU SCHEDULE TESTS): a part of the suite for one of flash's variants.
function(emulated_variant name backend gpu schedule tests)
  add_test(NAME conformance_emulated_${name} COMMAND test_emulated_gpu ${tests})
  set_property(TEST conformance_emulated_${name} PROPERTY ENVIRONMENT SDPA_TEST_DEVICE=cuda SDPA_TEST_BACKEND=${backend}
                                                          SDPA_EMULATED_GPU=${gpu} SDPA_EMULATED_SCHEDULE=${schedule})
endfunction()
emulated_variant(atomic flash:atomic 80 forward "edge*[backward],random*[backward],CUDA: uniform*")
emulated_variant(hopper flash:hopper 90 random:1 "edge*,random*,slices*,offsets*,CUDA: uniform*,[hopper_long]")
foreach(schedule forward backward random)
  emulated_variant(hopper_${schedule} flash:hopper 90 ${schedule} "[hopper],CUDA flash:atomic*")
endforeach()

# It depends on real time, so scripts/gpu-check runs it and ctest does not.
add_executable(check_gpu_timer EXCLUDE_FROM_ALL any_gpu/hardware_rig.cpp)
target_compile_options(check_gpu_timer PRIVATE -O0)
target_link_libraries(check_gpu_timer PRIVATE timer_cases sdpa_contenders)
add_dependencies(tests check_gpu_timer)

include(bundle.cmake)
