set(sources)
list_sources(sources launcher input_relay.cpp launch.cpp line_merger.cpp output_relay.cpp pe_process.cpp placement.cpp
  rendezvous.cpp signals.cpp supervisor.cpp)
list_sources(sources launcher/options hand_off.cpp host_list.cpp launcher_commands.cpp linked_mpi.cpp run_options.cpp)
add_library(farside-launcher STATIC ${sources})
target_include_directories(farside-launcher PUBLIC .)
target_link_libraries(farside-launcher PUBLIC farside-engine)

add_executable(farside
  farside/check/check.cpp farside/check/findings.cpp farside/check/ring.cpp farside/check/trial.cpp
  farside/info.cpp farside/key.cpp farside/main.cpp farside/status.cpp)
target_link_libraries(farside PRIVATE farside-launcher farside-cxx-objects CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_options(farside PRIVATE -O0) # it only parses and prints, and compiles much sooner
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK farside ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/oshrun SYMBOLIC)
add_executable(farside::oshrun IMPORTED GLOBAL)
set_target_properties(farside::oshrun PROPERTIES IMPORTED_LOCATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/oshrun)

add_executable(farside-bench bench/main.cpp bench/measure.cpp)
target_include_directories(farside-bench PRIVATE .)
target_link_libraries(farside-bench PRIVATE farside-shmem farside-engine nlohmann_json::nlohmann_json)
set_target_properties(farside-bench PROPERTIES
  OUTPUT_NAME bench INSTALL_RPATH $ORIGIN/.. RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/farside)

set(executable OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
function(add_compiler_wrapper WRAPPER LANGUAGE OVERRIDE COMPILER USUAL)
  list(JOIN FARSIDE_SANITIZER_FLAGS " " SANITIZER_FLAGS)
  configure_file(compiler-wrapper.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${WRAPPER} @ONLY FILE_PERMISSIONS ${executable})
endfunction()
add_compiler_wrapper(oshcc C FARSIDE_CC ${CMAKE_C_COMPILER} cc)
add_compiler_wrapper(oshc++ C++ FARSIDE_CXX ${CMAKE_CXX_COMPILER} c++)

# Unless it is told otherwise, it compiles for the same GPUs as the device library.
if(TARGET farside::nvshmem)
  set(TARGETS ${CMAKE_CUDA_ARCHITECTURES})
  list(TRANSFORM TARGETS REPLACE "^([0-9]+[a-z]?)-real$" "-gencode=arch=compute_\\1,code=sm_\\1")
  list(TRANSFORM TARGETS REPLACE "^([0-9]+[a-z]?)-virtual$" "-gencode=arch=compute_\\1,code=compute_\\1")
  list(TRANSFORM TARGETS REPLACE "^([0-9]+[a-z]?)$" "-gencode=arch=compute_\\1,code=[sm_\\1,compute_\\1]")
  list(TRANSFORM TARGETS PREPEND "-arch=" REGEX "^[a-z]")
  list(JOIN TARGETS " " TARGETS)
  configure_file(oshnvcc.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/oshnvcc @ONLY FILE_PERMISSIONS ${executable})
endif()
