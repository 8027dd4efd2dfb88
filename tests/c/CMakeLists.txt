# Tests of the core through csrc/svmcore.h. Each runs on every instruction set that the CPU has.
add_library(fixtures STATIC fixtures.c)
target_link_libraries(fixtures PUBLIC core core_options)

set(tests operator solver threads)
if(NOT APPLE)  # whose linker cannot wrap the allocator
  list(APPEND tests allocation)
endif()
foreach(name IN LISTS tests)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE fixtures)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()
if(NOT APPLE)
  target_link_options(test_allocation PRIVATE LINKER:--wrap=posix_memalign)
endif()
