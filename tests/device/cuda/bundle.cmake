# The bundle of scripts/gpu-check: programs, and the libraries that they need besides the system's own.
set(programs sdpa-bench test_gpu check_gpu_timer)
set(plugins extra_work_cuda_0 extra_work_cuda_8 extra_work_cuda_20)
add_custom_target(gpu_check_programs)
add_dependencies(gpu_check_programs ${programs} ${plugins})
set_property(TARGET ${programs} APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS ${programs} RUNTIME_DEPENDENCY_SET gpu_check_libraries
        RUNTIME DESTINATION bin COMPONENT gpu_check EXCLUDE_FROM_ALL)
install(FILES $<TARGET_FILE:flash_on_cuda> $<TARGET_FILE:extra_work_cuda_0> $<TARGET_FILE:extra_work_cuda_8>
              $<TARGET_FILE:extra_work_cuda_20> DESTINATION lib COMPONENT gpu_check EXCLUDE_FROM_ALL)
install(RUNTIME_DEPENDENCY_SET gpu_check_libraries
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|util)\\.so"
        LIBRARY DESTINATION lib COMPONENT gpu_check EXCLUDE_FROM_ALL)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/sdpa-bench/python DESTINATION lib/sdpa-bench OPTIONAL
        COMPONENT gpu_check EXCLUDE_FROM_ALL)

# pack-gpu-check FOLDER. The kernels' uncompressed code is in three of the files, and a long dictionary finds the copies.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/pack-gpu-check @ONLY CONTENT [[
set -euo pipefail
staged=$(mktemp -d)
trap 'rm -rf "$staged"' EXIT
"@CMAKE_COMMAND@" --install "@PROJECT_BINARY_DIR@" --component gpu_check --prefix "$staged" --strip >/dev/null
find "$staged/lib" -type f -name '*.so*' -exec "@CMAKE_STRIP@" --strip-unneeded {} +
mkdir -p "$1"
tar -C "$staged" -c bin lib | python3 -c '
import lzma, shutil, sys
with lzma.open(sys.argv[1], "w", filters=[{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 1 << 27}]) as archive:
    shutil.copyfileobj(sys.stdin.buffer, archive)' "$1/programs.tar.xz"
]])
