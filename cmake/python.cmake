# Sets with_python if there is a Python with its headers and nanobind. `./dev` keeps one in build/venv.
if(NOT SKBUILD AND NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
endif()
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind 3.1 CONFIG QUIET HINTS ${nanobind_folder})
endif()

set(why "it needs Python 3.10 or later with its headers (python3-dev on Debian), and nanobind 3.1")
if(nanobind_FOUND)
  set(with_python ON)
elseif(SKBUILD)
  message(FATAL_ERROR "Cannot build the wheel: ${why}")
else()
  message(STATUS "No Python package: ${why}")
endif()
