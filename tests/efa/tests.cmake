# libfabric's own EFA provider, on an emulated device. `./dev test` installs a libfabric that has it.
find_library(EFA_LIBFABRIC libfabric.so.1 PATHS ${PROJECT_SOURCE_DIR}/build/libfabric/lib NO_DEFAULT_PATH)
find_path(VERBS_INCLUDE_DIR infiniband/verbs.h)
if(NOT EFA_LIBFABRIC OR NOT VERBS_INCLUDE_DIR OR CMAKE_CROSSCOMPILING)
  add_check(efa sh -c "echo skipped: it needs the libfabric that ./dev efa installs && exit 77")
  return()
endif()

# It stands in for libibverbs and libefa. Whatever loads it first has libfabric call it instead.
add_library(efa-verbs SHARED EXCLUDE_FROM_ALL efa/driver.cpp efa/verbs.cpp efa/verbs_data_path.cpp)
target_include_directories(efa-verbs PUBLIC .)
target_link_libraries(efa-verbs PRIVATE farside-engine driver-double)
# For FARSIDE_LIBFABRIC.
add_library(efa-libfabric SHARED EXCLUDE_FROM_ALL efa/cuda_support.cpp)
target_include_directories(efa-libfabric PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_options(efa-libfabric PRIVATE LINKER:--no-as-needed)
target_link_libraries(efa-libfabric PRIVATE efa-verbs ${EFA_LIBFABRIC} ${CMAKE_DL_LIBS})
set_target_properties(efa-verbs efa-libfabric PROPERTIES CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test_program(efa-host efa/commands.cpp efa/data_path.cpp efa/host.cpp efa/machine.cpp
  LINK farside-engine CLI11::CLI11 DEFINE EMULATED_LIBFABRIC="$<TARGET_FILE:efa-libfabric>")
add_dependencies(efa-host efa-libfabric)
