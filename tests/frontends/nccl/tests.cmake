# NCCL's plugin, driven as its proxy thread does.
add_library(nccl-harness OBJECT EXCLUDE_FROM_ALL
  frontends/nccl/allocation_test.cpp frontends/nccl/echo.cpp frontends/nccl/failures_test.cpp frontends/nccl/main.cpp
  frontends/nccl/net.cpp frontends/nccl/one_sided_test.cpp frontends/nccl/pipe.cpp frontends/nccl/rails_test.cpp
  frontends/nccl/rank.cpp frontends/nccl/ranks.cpp frontends/nccl/traffic_test.cpp)
target_include_directories(nccl-harness PUBLIC .)
target_compile_definitions(nccl-harness PRIVATE PLUGIN="$<TARGET_FILE:farside-nccl>")
target_compile_options(nccl-harness PUBLIC -O0) # as for job-tests
target_link_libraries(nccl-harness PUBLIC GTest::gmock ${CMAKE_DL_LIBS})
add_test_program(nccl-tests LINK nccl-harness)
add_test_program(nccl-strict-tests frontends/nccl/strict_test.cpp LINK nccl-harness strict gpu-double farside-engine)
add_dependencies(test-programs farside-nccl)

set(one_host --gtest_filter=-TwoRails.*)
add_check(nccl.tcp nccl-tests ${one_host} WITH ${on_tcp})
add_check(nccl.net nccl-tests --gtest_filter=EachVersion.*:Traffic.* WITH ${on_net})
add_check(nccl.rxm nccl-tests --gtest_filter=EachVersion.*:Traffic.* WITH ${on_rxm})
set(with_gpus DOUBLE_OWNS_ALL_MEMORY=1 EXPECT_GPUS=1)
add_check(nccl.one-sided.gpu nccl-strict-tests --gtest_filter=OneSided* WITH ${on_tcp} DOUBLE_WITH_GDRCOPY=1)
add_check(nccl.one-sided.verbs nccl-strict-tests --gtest_filter=OneSided* WITH ${on_strict} STRICT_RULES=verbs DOUBLE_WITH_GDRCOPY=1)
add_check(nccl.cxi nccl-strict-tests ${one_host}:OneSided* WITH ${on_strict} STRICT_RULES=cxi ${with_gpus})
# verbs refuses to do without CUDA's help, and needs none.
add_check(nccl.verbs nccl-strict-tests --gtest_filter=EachVersion.*:Traffic.*:Strict.*-*NeedsCudasHelp*
  WITH ${on_strict} STRICT_RULES=verbs ${with_gpus})
foreach(rail 0 1)
  add_check(nccl.two-rails.${rail} ${script}/isolated ${script}/two-hosts ip netns exec a
    ./nccl-tests --gtest_filter=TwoRails.*/${rail} WITH FARSIDE_RAILS=rail* FARSIDE_TIMEOUT=2.5)
endforeach()

# NCCL's packages lack the plugins' headers, so this takes a built copy of its source.
find_path(NCCL_SOURCE_DIR src/include/plugin/nccl_rma.h HINTS ENV NCCL_HOME)
if(NCCL_SOURCE_DIR AND with_cuda)
  add_check(nccl.headers ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}/frontends
    -I${NCCL_SOURCE_DIR}/src/include -I${NCCL_SOURCE_DIR}/src/include/plugin -I${NCCL_SOURCE_DIR}/build/include
    -I${CUDAToolkit_BIN_DIR}/../include ${CMAKE_CURRENT_LIST_DIR}/headers_test.cpp)
else()
  add_check(nccl.headers sh -c "echo skipped: it needs CUDA, and the source of NCCL 2.30 in NCCL_HOME && exit 77")
endif()

find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
if(with_cuda AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  add_test_program(nccl-all-reduce frontends/nccl/all_reduce.cpp LINK CUDA::cudart ${NCCL_LIBRARY})
  target_include_directories(nccl-all-reduce SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  add_check(nccl.all-reduce nccl-all-reduce WITH ${on_tcp})
  set_property(TEST nccl.all-reduce PROPERTY ENVIRONMENT_MODIFICATION
    LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:farside-nccl>)
else()
  add_check(nccl.all-reduce sh -c "echo skipped: it needs CUDA and NCCL, and no sanitizer && exit 77")
endif()
