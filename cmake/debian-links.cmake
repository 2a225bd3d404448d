# CPack runs this on the staged tree. It adds what lets the system's tools find the package's prefix.
set(prefix ${CPACK_PACKAGING_INSTALL_PREFIX})
set(root ${CPACK_TEMPORARY_DIRECTORY})
file(MAKE_DIRECTORY ${root}/usr/bin ${root}/usr/lib ${root}/usr/share/man/man1)

file(GLOB commands RELATIVE ${root}${prefix}/bin ${root}${prefix}/bin/*)
foreach(command IN LISTS commands)
  string(REGEX REPLACE "^osh(cc|c\\+\\+|run)$" "\\0.farside" name ${command})
  file(CREATE_LINK ${prefix}/bin/${command} ${root}/usr/bin/${name} SYMBOLIC)
  file(CREATE_LINK ${prefix}/share/man/man1/${command}.1 ${root}/usr/share/man/man1/${name}.1 SYMBOLIC)
endforeach()

# The loader looks in /usr/lib even without its cache.
file(GLOB libraries RELATIVE ${root}${prefix}/lib
  ${root}${prefix}/lib/*.so.${CPACK_PACKAGE_VERSION_MAJOR} ${root}${prefix}/lib/libnccl-*)
foreach(library IN LISTS libraries)
  file(CREATE_LINK ${prefix}/lib/${library} ${root}/usr/lib/${library} SYMBOLIC)
endforeach()

file(GLOB modules RELATIVE ${root}${prefix}/lib/pkgconfig ${root}${prefix}/lib/pkgconfig/*)
foreach(module IN LISTS modules)
  file(READ ${root}${prefix}/lib/pkgconfig/${module} text)
  string(REPLACE "\${pcfiledir}/../.." ${prefix} text "${text}")
  file(WRITE ${root}/usr/lib/pkgconfig/${module} "${text}")
endforeach()

# Whatever the umask, the package is for every user.
execute_process(COMMAND chmod -R a+rX ${root} COMMAND_ERROR_IS_FATAL ANY)
