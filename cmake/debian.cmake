# `cpack -G DEB`. Open MPI owns oshcc and oshrun in /usr/bin, so the tree has a prefix of its own.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME farside)
set(CPACK_PACKAGE_CONTACT Farside)
set(CPACK_PACKAGE_DESCRIPTION "OpenSHMEM, ARMCI, NCCL's network plugin, NVSHMEM's interface and a C++ API,
through shared memory or several NICs at once.")
set(CPACK_PACKAGING_INSTALL_PREFIX /opt/farside)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian-links.cmake)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These two are loaded when they are needed, so no tool finds them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfabric1 (>= 1.11), libpmix2")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc, g++")
if(with_mpi)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS mpi-default-dev)
endif()
include(CPack)
