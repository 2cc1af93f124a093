set(SDPA_SANITIZE "" CACHE STRING "A list for -fsanitize, such as address,undefined")
if(SDPA_SANITIZE)
  add_compile_options(-fsanitize=${SDPA_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${SDPA_SANITIZE})
endif()

# A sanitized build is unoptimised, which compiles several times as fast, but for the targets given here.
function(sdpa_optimise_when_sanitized)
  if(SDPA_SANITIZE)
    foreach(target IN LISTS ARGN)
      target_compile_options(${target} PRIVATE -O1)
    endforeach()
  endif()
endfunction()
