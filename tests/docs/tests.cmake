# The commands and the code of the README and the guides. `./dev python` follows the guide to Python.
find_program(PYTHON_FOR_DOCS python3)
if(FARSIDE_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT PYTHON_FOR_DOCS)
  add_check(docs sh -c "echo skipped: it needs Python, and a build for this machine without a sanitizer && exit 77")
  return()
endif()

set(pages README docs/guides/openshmem docs/guides/cxx docs/guides/nccl docs/guides/nvshmem docs/races docs/extending)
if(with_mpi)
  list(APPEND pages docs/guides/nwchem)
endif()
foreach(page IN LISTS pages)
  cmake_path(GET page FILENAME name)
  add_check(docs.${name} ${script}/isolated ${script}/with-mpi ${PYTHON_FOR_DOCS} ${CMAKE_CURRENT_LIST_DIR}/follow.py
    ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/${page}.md)
  # Some of them build or install.
  set_tests_properties(docs.${name} PROPERTIES RESOURCE_LOCK manifest)
endforeach()
