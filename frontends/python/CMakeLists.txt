# The package is usable in place, with PYTHONPATH=BUILD/python.
set(package ${PROJECT_BINARY_DIR}/python/farside)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/farside farside/*.py farside/py.typed)
foreach(source IN LISTS sources)
  configure_file(farside/${source} ${package}/${source} COPYONLY)
endforeach()
file(CREATE_LINK ../../lib/farside/nixl/libplugin_FARSIDE.so ${package}/libplugin_FARSIDE.so SYMBOLIC)

nanobind_add_module(farside-python NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP
  address_maps.cpp buffer.cpp engine.cpp memory.cpp module.cpp objects.cpp streams.cpp)
target_link_libraries(farside-python PRIVATE farside-cxx-objects)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(farside-python PRIVATE "LINKER:--version-script=${exports}")
set_target_properties(farside-python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(farside-python farside-nixl)
# nanobind's own sources are not held to our warnings.
get_directory_property(dependencies BUILDSYSTEM_TARGETS)
list(FILTER dependencies INCLUDE REGEX ^nanobind)
foreach(dependency IN LISTS dependencies)
  target_compile_options(${dependency} PRIVATE -w)
  set_target_properties(${dependency} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
endforeach()

# That imports the module, which a sanitized one cannot be without its runtime.
if(NOT FARSIDE_SANITIZE)
  nanobind_add_stub(farside-python-types MODULE farside._core OUTPUT ${package}/_core.pyi INCLUDE_PRIVATE
    PYTHON_PATH ${PROJECT_BINARY_DIR}/python DEPENDS farside-python)
endif()

if(SKBUILD)
  # The wheel brings the libraries that not every Linux has. An RPATH, unlike a RUNPATH, also finds theirs.
  foreach(target farside-python farside-nixl)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/farside.libs INSTALL_RPATH_USE_LINK_PATH OFF)
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  endforeach()
  install(TARGETS farside-python farside-nixl RUNTIME_DEPENDENCY_SET needed DESTINATION farside)
  install(RUNTIME_DEPENDENCY_SET needed DESTINATION farside/farside.libs
    PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+))\\.so")
  install(FILES ${package}/_core.pyi DESTINATION farside)
endif()
