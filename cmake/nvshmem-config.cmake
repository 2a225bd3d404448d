# For find_package(NVSHMEM), with the targets and variables that NVIDIA's package has.
include(CMakeFindDependencyMacro)
find_dependency(CUDAToolkit)

get_filename_component(nvshmem_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(NVSHMEM_INCLUDE_DIR "${nvshmem_prefix}/include")
set(NVSHMEM_LIB_DIR "${nvshmem_prefix}/lib")
set(NVSHMEM_BIN_DIR "${nvshmem_prefix}/bin")
if(TARGET nvshmem::nvshmem_host)
  return()
endif()

add_library(nvshmem::nvshmem_host SHARED IMPORTED)
add_library(nvshmem::nvshmem_device STATIC IMPORTED)
set_target_properties(nvshmem::nvshmem_host PROPERTIES
  IMPORTED_LOCATION "${NVSHMEM_LIB_DIR}/libnvshmem_host.so.3" IMPORTED_SONAME libfarside-nvshmem.so.0
  INTERFACE_INCLUDE_DIRECTORIES "${NVSHMEM_INCLUDE_DIR};${CUDAToolkit_INCLUDE_DIRS}"
  INTERFACE_COMPILE_FEATURES "cxx_std_17;cuda_std_17")
set_target_properties(nvshmem::nvshmem_device PROPERTIES
  IMPORTED_LOCATION "${NVSHMEM_LIB_DIR}/libnvshmem_device.a" INTERFACE_LINK_LIBRARIES nvshmem::nvshmem_host)
