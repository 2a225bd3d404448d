# ARMCI, on every rank of an MPI job, through each ABI.
function(add_mpi_job name ranks)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "WITH;UNDER")
  # MPI's own leaks are not ours to report.
  add_check(${name}.${ranks} ${script}/isolated ${arg_UNDER} ${script}/with-mpi ${MPIEXEC_EXECUTABLE}
    -n ${ranks} ${arg_UNPARSED_ARGUMENTS} WITH ASAN_OPTIONS=detect_leaks=0 ${arg_WITH})
endfunction()

foreach(face armci armci-mpi)
  add_test_program(${face}-tests
    frontends/armci/groups_test.c frontends/armci/harness.c frontends/armci/memory_test.c
    frontends/armci/messages_test.c frontends/armci/model_test.c frontends/armci/sync_test.c
    frontends/armci/transfers_test.c
    LINK farside-${face} Threads::Threads DEFINE _GNU_SOURCE)
  add_test_program(${face}-scenarios frontends/armci/scenarios.c LINK farside-${face})
  foreach(ranks 1 2 5)
    add_mpi_job(${face} ${ranks} ./${face}-tests)
  endforeach()
  add_mpi_job(tcp.${face} 3 ./${face}-tests WITH ${on_tcp})
endforeach()
add_mpi_job(checked.armci 3 ./armci-tests WITH FARSIDE_CHECK=1)
add_mpi_job(verbs.armci 2 ./armci-tests WITH ${on_strict} STRICT_RULES=verbs)
# The last two ranks are a node of their own, though they share the first one's host.
add_mpi_job(two-hosts.armci 6 ./armci-tests UNDER ${script}/two-hosts WITH HOSTS=aabbaa)

target_sources(job-tests PRIVATE frontends/armci/jobs_test.cpp)
target_compile_definitions(job-tests PRIVATE MPIEXEC="${MPIEXEC_EXECUTABLE}" MPICC="${MPI_C_COMPILER}")
add_check(jobs.Armci ${script}/isolated ./job-tests --gtest_filter=Faces/Armci*)

# Debian's Global Arrays, which was built for ARMCI-MPI, and for each of two MPIs.
set(flavour openmpi)
if(MPI_C_LIBRARIES MATCHES mpich)
  set(flavour mpich)
endif()
find_library(GA_LIBRARY ga-${flavour})
find_library(SCALAPACK_LIBRARY scalapack-${flavour})
if(GA_LIBRARY AND SCALAPACK_LIBRARY)
  add_test_program(global-arrays frontends/armci/global_arrays.c
    LINK ${GA_LIBRARY} farside-armci-mpi ${SCALAPACK_LIBRARY} lapack blas gfortran m DEFINE _GNU_SOURCE)
  foreach(ranks 1 2 5)
    add_mpi_job(global-arrays ${ranks} ./global-arrays)
    add_mpi_job(tcp.global-arrays ${ranks} ./global-arrays WITH ${on_tcp})
  endforeach()
  add_mpi_job(two-hosts.global-arrays 3 ./global-arrays UNDER ${script}/two-hosts WITH HOSTS=aab)
else()
  add_check(global-arrays sh -c "echo skipped: it needs Debian\\'s libglobalarrays-dev && exit 77")
endif()
