# For the tests of `ab`, and for scripts/calibrate-gates.
add_custom_target(calibration_plugins)
add_dependencies(tests calibration_plugins)
foreach(percent 0 5 20 100)
  add_library(extra_work_${percent} MODULE EXCLUDE_FROM_ALL extra_work.cpp)
  target_compile_definitions(extra_work_${percent} PRIVATE EXTRA_PERCENT=${percent})
  target_link_libraries(extra_work_${percent} PRIVATE sdpa_plugin_header sdpa_kernels_cpu)
  add_dependencies(calibration_plugins extra_work_${percent})
endforeach()
