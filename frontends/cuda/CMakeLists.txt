# The host library needs no CUDA to build.
add_front_end(farside-nvshmem .
  alarm.cpp courier.cpp device.cpp heap.cpp library.cpp memory.cpp modules.cpp process.cpp proxy.cpp
  setup.cpp team_routines.cpp teams.cpp)
target_link_libraries(farside-nvshmem PRIVATE farside-common)

if(with_mpi)
  add_library(farside-nvshmem-mpi MODULE mpi_module.cpp ../common/over_mpi.cpp)
  target_include_directories(farside-nvshmem-mpi PRIVATE ..)
  target_compile_definitions(farside-nvshmem-mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(farside-nvshmem-mpi PRIVATE farside-engine MPI::MPI_C)
  target_link_options(farside-nvshmem-mpi PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/mpi_module.map")
  set_target_properties(farside-nvshmem-mpi PROPERTIES PREFIX "" OUTPUT_NAME nvshmem-mpi
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/farside)
  add_dependencies(farside-nvshmem farside-nvshmem-mpi)
endif()

if(with_cuda)
  add_library(farside-nvshmem-device STATIC streams.cu)
  target_link_libraries(farside-nvshmem-device PUBLIC farside-nvshmem CUDA::cudart_static)
  target_compile_features(farside-nvshmem-device PUBLIC cxx_std_17 cuda_std_17)
  publish(farside-nvshmem-device nvshmem)
  set_target_properties(farside-nvshmem-device PROPERTIES UNITY_BUILD OFF
    ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
else()
  message(STATUS "No NVSHMEM for GPUs: it needs nvcc, and no sanitizer")
endif()
