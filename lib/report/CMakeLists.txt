# Reports take milliseconds either way, and compile much faster like this.
add_compile_options(-Og)
find_package(utf8proc REQUIRED)
sdpa_library(report PUBLIC sdpa_compare sdpa_program PRIVATE utf8proc::utf8proc)
sdpa_add_subdirectories()
