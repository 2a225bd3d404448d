# The scripts build these themselves. They are here so that the compiler and clang-tidy check them.
add_library(bench-sources OBJECT EXCLUDE_FROM_ALL
  floor.c footprint.c large_put.c operations.c progress.c sizes.c)
target_compile_definitions(bench-sources PRIVATE _GNU_SOURCE)
target_link_libraries(bench-sources PRIVATE farside-shmem)
set_target_properties(bench-sources PROPERTIES UNITY_BUILD OFF)
if(MPI_C_FOUND)
  target_sources(bench-sources PRIVATE armci.c)
  target_link_libraries(bench-sources PRIVATE farside-armci)
endif()
