# For scripts/measure/calibrate-gates.
add_custom_target(calibration_plugins)
add_dependencies(tests calibration_plugins)

function(calibration_plugin name percent flash)
  add_library(${name} MODULE EXCLUDE_FROM_ALL)
  target_link_libraries(${name} PRIVATE extra_work_objects_${percent} ${flash})
  add_dependencies(calibration_plugins ${name})
endfunction()

add_library(flash_on_cpu OBJECT EXCLUDE_FROM_ALL flash_on_cpu.cpp)
target_link_libraries(flash_on_cpu PUBLIC sdpa_plugin_header sdpa_kernels_cpu)
foreach(percent 0 8 20)
  add_library(extra_work_objects_${percent} OBJECT EXCLUDE_FROM_ALL extra_work.cpp)
  target_compile_definitions(extra_work_objects_${percent} PRIVATE EXTRA_PERCENT=${percent})
  target_link_libraries(extra_work_objects_${percent} PRIVATE sdpa_plugin_header sdpa_kernels_common)
  calibration_plugin(extra_work_${percent} ${percent} flash_on_cpu)
endforeach()

if(NOT SDPA_HAS_CUDA)
  return()
endif()
add_library(flash_on_cuda_objects OBJECT EXCLUDE_FROM_ALL flash_on_cuda.cpp)
target_link_libraries(flash_on_cuda_objects PUBLIC sdpa_plugin_header sdpa_kernels_cuda)

# Shared, so that the bundle of scripts/gpu-check holds the kernels once for the three plugins.
add_library(flash_on_cuda SHARED EXCLUDE_FROM_ALL)
target_link_libraries(flash_on_cuda PRIVATE flash_on_cuda_objects CUDA::cudart_static)
foreach(percent 0 8 20)
  calibration_plugin(extra_work_cuda_${percent} ${percent} flash_on_cuda)
  set_property(TARGET extra_work_cuda_${percent} PROPERTY BUILD_RPATH_USE_ORIGIN ON)
endforeach()

include(${PROJECT_SOURCE_DIR}/tests/emulator/emulate.cmake)
calibration_plugin(extra_work_emulated 20 flash_on_cuda_objects)
sdpa_emulate(extra_work_emulated)
