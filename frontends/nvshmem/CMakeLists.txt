# All of the library that needs no CUDA to build. The tests link it with their double.
add_library(farside-nvshmem-objects OBJECT EXCLUDE_FROM_ALL
  device.cpp heap.cpp library.cpp modules.cpp process.cpp remote_heaps.cpp teams.cpp bootstrap/over_shmem.cpp
  direct/direct_path.cpp direct/queues.cpp proxy/alarm.cpp proxy/mover.cpp proxy/proxy.cpp proxy/stall_watch.cpp
  routines/bindings.cpp routines/memory.cpp routines/setup.cpp routines/teams.cpp routines/transfers.cpp
  ${lifecycle_sources})
target_include_directories(farside-nvshmem-objects PUBLIC ..)
target_link_libraries(farside-nvshmem-objects PUBLIC farside-engine)
# CUDA's runtime has more thread-local storage than dlopen has room for in the fast model.
target_compile_definitions(farside-nvshmem-objects PRIVATE FARSIDE_HAS_LARGE_TLS)
set_target_properties(farside-nvshmem-objects PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

if(with_mpi)
  add_library(farside-nvshmem-mpi MODULE bootstrap/mpi_module.cpp ../../src/job/lifecycle/over_mpi.cpp)
  target_include_directories(farside-nvshmem-mpi PRIVATE ..)
  target_compile_definitions(farside-nvshmem-mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(farside-nvshmem-mpi PRIVATE farside-engine MPI::MPI_C)
  target_link_options(farside-nvshmem-mpi PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/bootstrap/mpi_module.map")
  set_target_properties(farside-nvshmem-mpi PROPERTIES PREFIX "" OUTPUT_NAME nvshmem-mpi
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/farside)
  add_dependencies(farside-nvshmem-objects farside-nvshmem-mpi)
endif()

if(NOT with_cuda)
  message(STATUS "No NVSHMEM for GPUs: it needs nvcc, and no sanitizer")
  return()
endif()

add_front_end(farside-nvshmem . routines/streams.cu routines/symbols.cpp)
target_link_libraries(farside-nvshmem PRIVATE farside-nvshmem-objects CUDA::cudart_static)
set_source_files_properties(routines/symbols.cpp PROPERTIES COMPILE_OPTIONS -Og) # thousands of calls of a few functions

add_library(farside-nvshmem-device STATIC routines/collective_launch.cpp)
target_include_directories(farside-nvshmem-device PRIVATE ..)
target_link_libraries(farside-nvshmem-device PUBLIC farside-nvshmem CUDA::cudart_static)
target_compile_features(farside-nvshmem-device PUBLIC cxx_std_17 cuda_std_17)
publish(farside-nvshmem-device nvshmem)
set_target_properties(farside-nvshmem farside-nvshmem-device PROPERTIES UNITY_BUILD OFF
  ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

include(drop-in.cmake)
