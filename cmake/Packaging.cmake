# What is installed, a CMake package, a pkg-config file and a .deb. All work wherever they are put.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Ferry)

install(TARGETS ferry ferry_headers EXPORT Ferry LIBRARY COMPONENT runtime NAMELINK_COMPONENT Unspecified)
install(DIRECTORY core/include/ferry TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/ferry RENAME copyright)
install(EXPORT Ferry NAMESPACE Ferry:: FILE FerryConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(FerryConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/FerryConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH include_folder ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ferry.pc.in ferry.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ferry.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME ferry)
  set(CPACK_PACKAGE_CONTACT "The Ferry project")
  set(CPACK_PACKAGE_DESCRIPTION "The library, its headers, its backends and the ferry command.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  # The command loads these itself, so dpkg-shlibdeps does not see them.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
      "libpng16-16, libjpeg62-turbo | libjpeg-turbo8, libwebpdemux2, libexif12, libgdk-pixbuf-2.0-0")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libheif1, libsndfile1, libsoxr0")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libdnnl2, libopenblas0-serial, opencl-icd")
  include(CPack)
endif()
