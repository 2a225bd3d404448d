# The scripts build these themselves. They are here so that the compiler and clang-tidy check them.
add_library(bench-sources OBJECT EXCLUDE_FROM_ALL
  floor.c footprint.c large_put.c operations.c progress.c sizes.c)
target_compile_definitions(bench-sources PRIVATE _GNU_SOURCE)
target_link_libraries(bench-sources PRIVATE farside-shmem)
set_target_properties(bench-sources PROPERTIES UNITY_BUILD OFF)
if(with_mpi)
  target_sources(bench-sources PRIVATE armci.c)
  target_link_libraries(bench-sources PRIVATE farside-armci)
endif()

add_executable(nccl-bench EXCLUDE_FROM_ALL nccl.cpp ${PROJECT_SOURCE_DIR}/tests/frontends/nccl/net.cpp)
target_include_directories(nccl-bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(nccl-bench PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(nccl-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(nccl-bench farside-nccl)

add_executable(workers-bench EXCLUDE_FROM_ALL workers.cpp)
target_include_directories(workers-bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(workers-bench PRIVATE farside-engine)
set_target_properties(workers-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(transfers-bench EXCLUDE_FROM_ALL transfers.cpp)
target_link_libraries(transfers-bench PRIVATE farside-cxx)
set_target_properties(transfers-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(TARGET farside::nvshmem)
  add_executable(nvshmem-bench EXCLUDE_FROM_ALL nvshmem.cu)
  target_compile_options(nvshmem-bench PRIVATE --extended-lambda)
  target_link_libraries(nvshmem-bench PRIVATE farside::nvshmem)
  set_target_properties(nvshmem-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
