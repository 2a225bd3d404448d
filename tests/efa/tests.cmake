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

add_test_program(efa-tests efa/efa_test.cpp efa/p5_test.cpp LINK contract efa-verbs)
add_test_program(open-engine efa/open_engine.cpp LINK farside-cxx)
target_sources(job-tests PRIVATE jobs/efa_test.cpp)

# usage: add_efa_check(NAME [OPTION...] -- COMMAND... [WITH VARIABLE=VALUE...])
function(add_efa_check name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "WITH")
  add_check(${name} ${script}/isolated ./efa-host ${arg_UNPARSED_ARGUMENTS} WITH FARSIDE_TRANSPORT=ofi ${arg_WITH})
endfunction()

# Pinning touches every page, and the others make many thousands of round trips.
string(JOIN : slow_here Heap.CostsOnlyWhatIsTouched Contexts.TensOfThousands* Contexts.QuietCompletes*
  Teams.Thousands* Atomics.CompareSwapLoses* Collectives.NobodyLeaves*)
foreach(fabric efa efa-direct)
  set(host --fabric ${fabric} --)
  add_efa_check(${fabric}.api ${host} ./efa-tests --gtest_filter=-P5.* WITH FI_MR_CACHE_MONITOR=userfaultfd)
  add_efa_check(${fabric}.shmem ${host} ${PROJECT_BINARY_DIR}/bin/oshrun -n 2 ${unthreaded}:${slow_here} WITH EXPECT_SHARING=1)
  set_tests_properties(${fabric}.shmem PROPERTIES FAIL_REGULAR_EXPRESSION "farside: warning")
  add_efa_check(${fabric}.nccl ${host} ./nccl-tests --gtest_filter=EachVersion.*:Traffic.* WITH ${with_gpus})
  if(with_python)
    add_efa_check(${fabric}.python ${host} ${pytest} -k ofi WITH ${environment})
  endif()
endforeach()
add_test_program(nccl-efa-tests nccl/efa_test.cpp LINK nccl-harness gpu-double efa-verbs)
add_efa_check(efa.one-sided -- ./nccl-efa-tests --gtest_filter=OneSided* WITH DOUBLE_WITH_GDRCOPY=1)
add_efa_check(efa-direct.one-sided --fabric efa-direct --nics 32 -- ./nccl-efa-tests --gtest_filter=OneSided* WITH DOUBLE_WITH_GDRCOPY=1)
add_efa_check(efa.p5 --nics 32 -- ./efa-tests --gtest_filter=-Efa.*)
add_efa_check(efa.through-verbs --nics 32 -- ./efa-tests --gtest_filter=P5.*:*Contract.* WITH FI_EFA_USE_DATA_PATH_DIRECT=0)
add_check(efa.jobs ${script}/isolated ./job-tests --gtest_filter=Efa*)

add_executable(efa-bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/efa.cpp)
target_include_directories(efa-bench SYSTEM PRIVATE ${LIBFABRIC_INCLUDE_DIR})
target_link_libraries(efa-bench PRIVATE farside-cxx farside-engine gpu-double efa-verbs)
set_target_properties(efa-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
if(NOT FARSIDE_SANITIZE)
  add_dependencies(test-programs efa-bench)
endif()
