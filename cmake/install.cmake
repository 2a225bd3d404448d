# The installed tree has the build folder's layout, and names no absolute path of its own.
include(CMakePackageConfigHelpers)
set(made ${PROJECT_BINARY_DIR}/cmake)
set(config_folder lib/cmake/farside)

# Each part has its own file of targets, so that a program needs only its own part's dependencies.
function(install_part part)
  install(TARGETS ${ARGN} EXPORT ${part} LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
  install(EXPORT ${part} NAMESPACE farside:: FILE targets-of-${part}.cmake DESTINATION ${config_folder})
endfunction()

function(install_pkg_config NAME DESCRIPTION INCLUDE LIBRARIES)
  configure_file(cmake/farside.pc.in ${made}/${NAME}.pc @ONLY)
  install(FILES ${made}/${NAME}.pc DESTINATION lib/pkgconfig)
endfunction()

function(install_command name page)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/${name} DESTINATION bin)
  install(FILES docs/man/${page}.1 DESTINATION share/man/man1 RENAME ${name}.1)
endfunction()

install(TARGETS farside DESTINATION bin)
install(FILES docs/man/farside.1 DESTINATION share/man/man1)
install(TARGETS farside-bench DESTINATION lib/farside)
install_command(oshrun oshrun)
install_command(oshcc oshcc)
install_command(oshc++ oshcc)

install_part(core farside-cxx farside-shmem)
install(TARGETS farside-nccl DESTINATION lib)
install(TARGETS farside-nixl DESTINATION lib/farside/nixl)
install(DIRECTORY include/ DESTINATION include PATTERN armci EXCLUDE PATTERN nvshmem* EXCLUDE)
install_pkg_config(farside "the C++ API" include -lfarside)
install_pkg_config(farside-shmem OpenSHMEM include -lfarside-shmem)

if(with_mpi)
  install_part(armci farside-armci farside-armci-mpi)
  foreach(face armci armci-mpi)
    install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/farside/${face} DESTINATION lib/farside)
    install_pkg_config(farside-${face} "ARMCI, for mpicc" lib/farside/${face}/include -lfarside-${face})
  endforeach()
endif()

if(with_cuda)
  install_part(nvshmem farside-nvshmem-device farside-nvshmem)
  install(FILES include/nvshmem.h include/nvshmemx.h DESTINATION include)
  install(DIRECTORY include/farside/nvshmem DESTINATION include/farside)
  install_command(oshnvcc oshcc)
  if(with_mpi)
    install(TARGETS farside-nvshmem-mpi DESTINATION lib/farside)
  endif()
  install_pkg_config(farside-nvshmem "NVSHMEM, for nvcc" include "-lfarside-nvshmem-device -lfarside-nvshmem")
endif()

write_basic_package_version_file(${made}/farside-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/farside-config.cmake ${made}/farside-config-version.cmake DESTINATION ${config_folder})

install(FILES README.md DESTINATION share/doc/farside)
install(DIRECTORY docs examples DESTINATION share/doc/farside PATTERN man EXCLUDE PATTERN CMakeLists.txt EXCLUDE)
