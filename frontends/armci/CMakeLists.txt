add_library(farside-armci-core OBJECT
  memory/allocations.cpp arguments.cpp collectives.cpp communicator.cpp memory/directory.cpp groups.cpp library.cpp
  links.cpp mailbox.cpp mutexes.cpp memory/nodes.cpp patch.cpp requests.cpp transfers.cpp ../../src/job/lifecycle/over_mpi.cpp)
target_link_libraries(farside-armci-core PUBLIC farside-lifecycle MPI::MPI_C)
target_include_directories(farside-armci-core PUBLIC ..)
target_compile_definitions(farside-armci-core PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

# Each library also gets a folder that looks like any other ARMCI's prefix, for Global Arrays'
# --with-armci: lib/farside/NAME, with include/armci.h and lib/libarmci.so.
function(add_armci_face name abi)
  set(target farside-${name})
  add_front_end(${target} . routines/memory.cpp routines/messages.cpp routines/one_sided.cpp routines/setup.cpp)
  target_link_libraries(${target} PRIVATE farside-armci-core farside-lifecycle PUBLIC MPI::MPI_C)
  target_compile_definitions(${target} INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

  set(prefix ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/farside/${name})
  foreach(folder ${PROJECT_SOURCE_DIR}/include/armci/${abi} ${PROJECT_SOURCE_DIR}/include/armci/common)
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}>)
    copy_headers(${folder} ${prefix}/include)
  endforeach()
  set(soname lib${target}.so.${PROJECT_VERSION_MAJOR})
  file(MAKE_DIRECTORY ${prefix}/lib)
  foreach(link libarmci.so ${soname})
    file(CREATE_LINK ../../../${soname} ${prefix}/lib/${link} SYMBOLIC)
  endforeach()
  target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:lib/farside/${name}/include>)
  publish(${target} ${name})
endfunction()

add_armci_face(armci comex)
add_armci_face(armci-mpi armci-mpi)
