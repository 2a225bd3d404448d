# Farside as other projects get it.
if(FARSIDE_SANITIZE)
  add_check(install sh -c "echo skipped: a sanitized library needs sanitized programs && exit 77")
  return()
endif()

set(parts farside,shmem)
if(with_mpi)
  string(APPEND parts ,armci)
endif()
if(with_cuda)
  string(APPEND parts ,nvshmem)
endif()
add_library(needs-gpu OBJECT EXCLUDE_FROM_ALL install/user/needs_gpu.cpp) # for the lint
target_link_libraries(needs-gpu PRIVATE nvshmem-on-threads)
add_check(install.tree ${script}/isolated ${CMAKE_CURRENT_LIST_DIR}/tree ${PROJECT_BINARY_DIR} ${parts})
add_check(install.package ${script}/isolated ${CMAKE_CURRENT_LIST_DIR}/package ${PROJECT_BINARY_DIR})
add_check(install.fetched ${CMAKE_CURRENT_LIST_DIR}/fetched)
# Both write the build folder's manifest.
set_tests_properties(install.tree install.package PROPERTIES RESOURCE_LOCK manifest)
