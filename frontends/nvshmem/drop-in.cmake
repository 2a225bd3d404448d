# The names that build files written for NVIDIA's NVSHMEM expect. The build folder gets them too.

function(add_library_name name file)
  file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  file(CREATE_LINK ${file} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${name} SYMBOLIC)
  install(FILES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${name} DESTINATION lib)
endfunction()
add_library_name(libnvshmem_host.so libfarside-nvshmem.so.${PROJECT_VERSION_MAJOR})
add_library_name(libnvshmem_host.so.3 libfarside-nvshmem.so.${PROJECT_VERSION_MAJOR})
add_library_name(libnvshmem_device.a libfarside-nvshmem-device.a)

# usage: add_header_names OURS THEIRS...
function(add_header_names ours)
  foreach(name IN LISTS ARGN)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/${name} CONTENT "#include <${ours}>\n")
    cmake_path(GET name PARENT_PATH folder)
    install(FILES ${PROJECT_BINARY_DIR}/include/${name} DESTINATION include/${folder})
  endforeach()
endfunction()
add_header_names(nvshmem.h nvshmem_host.h
  host/nvshmem_api.h host/nvshmemx_api.h host/nvshmem_coll_api.h host/nvshmemx_coll_api.h
  device/nvshmem_defines.h device/nvshmemx_defines.h device/nvshmem_coll_defines.cuh device/nvshmemx_coll_defines.cuh
  device/nvshmemx_collective_launch_apis.h device_host/nvshmem_common.cuh)
add_header_names(farside/nvshmem/constants.h
  bootstrap_device_host/nvshmem_uniqueid.h device_host/nvshmem_types.h device_host_transport/nvshmem_constants.h
  non_abi/nvshmem_version.h non_abi/nvshmemx_error.h)

set(package lib/cmake/nvshmem)
configure_file(${PROJECT_SOURCE_DIR}/cmake/nvshmem-config.cmake ${PROJECT_BINARY_DIR}/${package}/NVSHMEMConfig.cmake COPYONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/${package}/NVSHMEMConfigVersion.cmake
  VERSION 3.4.5 COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/${package} DESTINATION lib/cmake)
