# Builds the HDF5 tools with h5trav-rs:
#
#   cmake -S <hdf5 source> -B <build> -DCMAKE_PROJECT_HDF5_INCLUDE=<this file>
#
# CMake reads this file right after HDF5's project() call. The changes are
# deferred until upstream has defined its targets.

include_guard(GLOBAL)

if(CMAKE_VERSION VERSION_LESS 3.19)
  message(FATAL_ERROR "h5trav-rs needs CMake 3.19 or later.")
endif()
set(H5TRAV_RS_SCOPE
    all
    CACHE STRING "What h5trav-rs replaces: all, or h5trav for h5trav.c alone")
set_property(CACHE H5TRAV_RS_SCOPE PROPERTY STRINGS all h5trav)
if(NOT H5TRAV_RS_SCOPE MATCHES "^(all|h5trav)$")
  message(FATAL_ERROR "H5TRAV_RS_SCOPE must be all or h5trav, "
                      "not \"${H5TRAV_RS_SCOPE}\".")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/object.cmake")

# Adds the C file `name` from this directory to `target`. The compiler gets
# `options` after upstream's options.
function(h5trav_rs_add_source target name options)
  set(directory "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  get_filename_component(root "${directory}" DIRECTORY)
  get_target_property(sources ${target} SOURCES)
  # The file is compiled first, so that its errors precede any others.
  set_property(TARGET ${target} PROPERTY SOURCES "${directory}/${name}"
                                         ${sources})
  set_source_files_properties(
    "${directory}/${name}" TARGET_DIRECTORY ${target}
    PROPERTIES COMPILE_OPTIONS "${options};-ffile-prefix-map=${root}=h5trav-rs")
endfunction()

# Makes the functions in exports.txt weak in the source files of `target`, so
# that our definitions override them.
function(h5trav_rs_override_functions target)
  set(header "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/overridden.h")
  h5trav_rs_read_exports(stems "^[^ ]+ ")
  list(TRANSFORM stems REPLACE "^[^ ]+ ([^ ]+).*" "\\1")
  list(REMOVE_DUPLICATES stems)
  foreach(stem ${stems})
    get_target_property(source ${target} SOURCES)
    list(FILTER source INCLUDE REGEX "/${stem}\\.c$")
    if(NOT source)
      message(FATAL_ERROR "h5trav-rs does not support this HDF5 release: "
                          "the target ${target} has no ${stem}.c.")
    endif()
    h5trav_rs_read_exports(names "^[^ ]+ ${stem}( |$)")
    list(TRANSFORM names REPLACE "^([^ ]+) [^ ]+ called$" "H5TRAV_RS_WRAP(\\1)")
    list(TRANSFORM names REPLACE "^([^ ]+) [^ ]+$" "H5TRAV_RS_REPLACE(\\1)")
    list(JOIN names "" names)
    # Link-time optimisation would merge a weak function with its alias.
    set(options -include "${header}" "-DH5TRAV_RS_FUNCTIONS=${names}" -fno-lto)
    set_source_files_properties(
      ${source} TARGET_DIRECTORY ${target}
      PROPERTIES COMPILE_OPTIONS "${options}" OBJECT_DEPENDS "${header}")
  endforeach()
endfunction()

# Replaces h5trav.c with `object` in upstream's tools library `library`.
function(h5trav_rs_use_object object library)
  get_target_property(sources ${library} SOURCES)
  list(FILTER sources EXCLUDE REGEX "/h5trav\\.c$")
  set_property(TARGET ${library} PROPERTY SOURCES ${sources} "${object}")
  set_source_files_properties("${object}" TARGET_DIRECTORY ${library}
                              PROPERTIES GENERATED TRUE EXTERNAL_OBJECT TRUE)
  # -w, because upstream's warnings are for C99, which lacks _Static_assert.
  if(H5TRAV_RS_SCOPE STREQUAL all)
    h5trav_rs_add_source(${library} abi.c -w)
    h5trav_rs_override_functions(${library})
  else()
    h5trav_rs_add_source(${library} abi.c "-w;-DONLY_H5TRAV")
  endif()
  add_dependencies(${library} h5trav-rs)
  target_link_libraries(${library} PRIVATE pthread ${CMAKE_DL_LIBS})
endfunction()

# Checks the build's prerequisites, and adds h5trav-rs to the tools libraries.
function(h5trav_rs_patch_tools_libraries)
  if(CMAKE_CROSSCOMPILING OR NOT CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    message(FATAL_ERROR "h5trav-rs needs a native build on an ELF platform.")
  endif()
  set(libraries "")
  foreach(library ${HDF5_TOOLS_LIBSH_TARGET} ${HDF5_TOOLS_LIB_TARGET})
    if(TARGET ${library})
      list(APPEND libraries ${library})
    endif()
  endforeach()
  if(NOT libraries)
    message(FATAL_ERROR "h5trav-rs needs the tools: set HDF5_BUILD_TOOLS=ON.")
  endif()

  set(object "${CMAKE_CURRENT_BINARY_DIR}/h5trav-rs/h5trav-rs.o")
  list(GET libraries 0 first_library)
  h5trav_rs_add_object("${object}" ${first_library})
  foreach(library ${libraries})
    h5trav_rs_use_object("${object}" ${library})
  endforeach()
  # Some of libhdf5's headers may be generated during its build.
  foreach(library ${HDF5_LIBSH_TARGET} ${HDF5_LIB_TARGET})
    if(TARGET ${library})
      add_dependencies(h5trav-rs-cargo ${library})
    endif()
  endforeach()
  message(STATUS "h5trav-rs (scope: ${H5TRAV_RS_SCOPE}) added to: ${libraries}")
endfunction()

if(H5TRAV_RS_SCOPE STREQUAL all)
  set(_h5trav_rs_test_list "${CMAKE_CURRENT_LIST_DIR}/changed-tests.txt")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
                                         "${_h5trav_rs_test_list}")
  # Disables the upstream tests whose results h5trav-rs changes intentionally.
  file(STRINGS "${_h5trav_rs_test_list}" _h5trav_rs_test_regex REGEX "^[A-Z]")
  list(TRANSFORM _h5trav_rs_test_regex REPLACE "^([^ ]+) .*" "^\\1$")
  list(JOIN _h5trav_rs_test_regex "|" _h5trav_rs_test_regex)
  if(HDF5_DISABLE_TESTS_REGEX)
    string(APPEND _h5trav_rs_test_regex "|${HDF5_DISABLE_TESTS_REGEX}")
  endif()
  set(HDF5_DISABLE_TESTS_REGEX "${_h5trav_rs_test_regex}")
endif()
cmake_language(DEFER CALL h5trav_rs_patch_tools_libraries)
