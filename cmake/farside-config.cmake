# For find_package(farside). Each component is a target, farside::NAME.
include("${CMAKE_CURRENT_LIST_DIR}/targets-of-core.cmake")
if(NOT TARGET farside::oshrun)
  add_executable(farside::oshrun IMPORTED)
  set_target_properties(farside::oshrun PROPERTIES IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/../../../bin/oshrun")
endif()

# MPI and CUDA are sought only for those who may want them.
if("${farside_FIND_COMPONENTS}" MATCHES "^$|armci" AND CMAKE_C_COMPILER_LOADED
    AND EXISTS "${CMAKE_CURRENT_LIST_DIR}/targets-of-armci.cmake")
  find_package(MPI QUIET COMPONENTS C)
  if(MPI_C_FOUND)
    include("${CMAKE_CURRENT_LIST_DIR}/targets-of-armci.cmake")
  endif()
endif()

if("${farside_FIND_COMPONENTS}" MATCHES "^$|nvshmem" AND CMAKE_CXX_COMPILER_LOADED
    AND EXISTS "${CMAKE_CURRENT_LIST_DIR}/targets-of-nvshmem.cmake")
  find_package(CUDAToolkit QUIET)
  if(CUDAToolkit_FOUND)
    include("${CMAKE_CURRENT_LIST_DIR}/targets-of-nvshmem.cmake")
  endif()
endif()

foreach(farside_component IN LISTS farside_FIND_COMPONENTS)
  if(TARGET farside::${farside_component})
    set(farside_${farside_component}_FOUND TRUE)
  elseif(farside_FIND_REQUIRED_${farside_component})
    set(farside_FOUND FALSE)
    string(CONCAT farside_NOT_FOUND_MESSAGE "There is no farside::${farside_component}. "
      "The components are farside, shmem, armci, armci-mpi and nvshmem. "
      "armci and armci-mpi need MPI and the language C, and nvshmem needs CUDA and the language CXX, "
      "both here and where Farside was built.")
  endif()
endforeach()
