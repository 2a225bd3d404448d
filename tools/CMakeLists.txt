add_library(farside-launcher STATIC
  farside/input_relay.cpp farside/launch.cpp farside/line_merger.cpp farside/output_relay.cpp
  farside/pe_process.cpp farside/rendezvous.cpp farside/signals.cpp farside/supervisor.cpp)
target_include_directories(farside-launcher PUBLIC .)
target_link_libraries(farside-launcher PUBLIC farside-engine)

add_executable(farside farside/info.cpp farside/key.cpp farside/main.cpp farside/status.cpp)
target_link_libraries(farside PRIVATE farside-launcher CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_options(farside PRIVATE -O0) # it only parses and prints, and compiles much sooner
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK farside ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/oshrun SYMBOLIC)

add_executable(farside-bench bench/main.cpp bench/measure.cpp)
target_include_directories(farside-bench PRIVATE .)
target_link_libraries(farside-bench PRIVATE farside-shmem farside-engine nlohmann_json::nlohmann_json)
set_target_properties(farside-bench PROPERTIES
  OUTPUT_NAME bench RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/farside)

function(add_compiler_wrapper WRAPPER LANGUAGE OVERRIDE COMPILER)
  list(JOIN FARSIDE_SANITIZER_FLAGS " " SANITIZER_FLAGS)
  configure_file(compiler-wrapper.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${WRAPPER} @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
endfunction()
add_compiler_wrapper(oshcc C FARSIDE_CC ${CMAKE_C_COMPILER})
add_compiler_wrapper(oshc++ C++ FARSIDE_CXX ${CMAKE_CXX_COMPILER})
