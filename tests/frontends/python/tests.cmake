# The Python package, from the build folder. `./dev python` runs the same tests on a wheel.
if(NOT with_python)
  add_check(python sh -c "echo skipped: it needs the packages that ./dev test installs in build/venv, and no sanitizer but ASan && exit 77")
  return()
endif()

add_dependencies(test-programs farside-python gpu-double)
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1
  CUDA_DOUBLE=$<TARGET_FILE:driver-double>)
if(FARSIDE_SANITIZE)
  # The interpreter is not sanitized, so the runtimes must come before it. It does not free all at exit.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE runtime
    OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(preload env LD_PRELOAD=${runtime}:libstdc++.so.6 ASAN_OPTIONS=detect_leaks=0)
endif()
set(pytest ${preload} ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_LIST_DIR})
add_check(python ${script}/isolated ${pytest} WITH ${environment})
