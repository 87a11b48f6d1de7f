# Builds all of h5trav-rs as one object file. The object becomes part of the
# tools library, so no target is exported and only the licences are installed.

# Sets `result` to the environment in which cargo builds the library.
function(h5trav_rs_get_environment result root target_dir tools_library)
  set(includes "$<TARGET_PROPERTY:${tools_library},INCLUDE_DIRECTORIES>")
  set(cargo_home "$ENV{CARGO_HOME}")
  if(NOT cargo_home)
    set(cargo_home "$ENV{HOME}/.cargo")
  endif()
  # The prefix maps keep the build machine's paths out of the object. The last
  # matching map applies.
  separate_arguments(flags UNIX_COMMAND "$ENV{RUSTFLAGS}")
  # The object is merged without the C compiler's link-time optimiser.
  # HDF5's -std=c99 would hide the POSIX functions that Blosc calls.
  set(c_flags "${CMAKE_C_FLAGS} -fno-lto -std=gnu11")
  foreach(map "${cargo_home}=cargo" "${root}=h5trav-rs"
              "${CMAKE_SOURCE_DIR}=hdf5" "${CMAKE_BINARY_DIR}=build")
    list(APPEND flags "--remap-path-prefix=${map}")
    string(APPEND c_flags " '-ffile-prefix-map=${map}'")
  endforeach()
  string(ASCII 31 separator)
  list(JOIN flags "${separator}" flags)
  set(${result}
      --unset=HDF5_DIR
      --unset=CARGO_BUILD_TARGET
      --unset=MAKEFLAGS
      "H5TRAV_INCLUDE_PATH=$<JOIN:${includes},:>"
      "H5TRAV_SHIM_SCOPE=${H5TRAV_RS_SCOPE}"
      "CARGO_ENCODED_RUSTFLAGS=${flags}"
      "CC=${CMAKE_C_COMPILER}"
      "CFLAGS=${c_flags}"
      CC_SHELL_ESCAPED_FLAGS=1
      PARENT_SCOPE)
endfunction()

# Sets `result` to the rows of exports.txt that match `pattern`.
function(h5trav_rs_read_exports result pattern)
  set(exports "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.txt")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${exports}")
  file(STRINGS "${exports}" rows REGEX "^[^#]")
  list(FILTER rows INCLUDE REGEX "${pattern}")
  set(${result}
      ${rows}
      PARENT_SCOPE)
endfunction()

# Writes the names of the symbols that stay global to the file `path`. All
# others become local, so that Rust's runtime symbols cause no conflicts.
function(h5trav_rs_write_exports path)
  if(H5TRAV_RS_SCOPE STREQUAL all)
    h5trav_rs_read_exports(names .)
    list(TRANSFORM names REPLACE " .*" "")
  else()
    h5trav_rs_read_exports(names "^[^ ]+$")
  endif()
  list(JOIN names "\n" names)
  file(GENERATE OUTPUT "${path}" CONTENT "${names}\n")
endfunction()

# Adds the target h5trav-rs, which builds `object`.
function(h5trav_rs_add_object object tools_library)
  find_program(H5TRAV_RS_CARGO cargo PATHS "$ENV{HOME}/.cargo/bin")
  if(NOT H5TRAV_RS_CARGO)
    message(FATAL_ERROR "h5trav-rs needs cargo: install Rust 1.100 or later.")
  endif()
  get_filename_component(root "${CMAKE_CURRENT_FUNCTION_LIST_DIR}" DIRECTORY)
  get_filename_component(target_dir "${object}" DIRECTORY)
  set(archive "${target_dir}/release/libh5trav.a")
  h5trav_rs_get_environment(variables "${root}" "${target_dir}"
                            ${tools_library})
  h5trav_rs_write_exports("${target_dir}/exports.txt")

  # Distributions request debug information with -g, and set no build type.
  string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
  set(has_debug_info false)
  set(strip_option --strip-debug)
  set(c_flags " ${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${build_type}} ")
  if(c_flags MATCHES " -g([1-3a-z][^ ]*)? ")
    set(has_debug_info true)
    set(strip_option "")
  endif()

  # Cargo tracks its own dependencies, so it runs in every build. It runs in the
  # crate's directory to find the .cargo/config.toml of a vendored copy.
  add_custom_target(
    h5trav-rs-cargo
    COMMAND
      "${CMAKE_COMMAND}" -E env ${variables}
      CARGO_PROFILE_RELEASE_DEBUG=${has_debug_info} "${H5TRAV_RS_CARGO}" rustc
      --release --locked --lib --crate-type staticlib
      --target-dir "${target_dir}" --message-format=json-render-diagnostics >
      "${target_dir}/messages.json"
    BYPRODUCTS "${archive}"
    WORKING_DIRECTORY "${root}"
    COMMENT "Building h5trav-rs"
    VERBATIM)

  # The compiler driver passes the target architecture, which an old lld cannot
  # infer. Removing the section groups stops the linker from discarding a local
  # symbol's sections in favour of another Rust library's.
  add_custom_command(
    OUTPUT "${object}"
    COMMAND "${CMAKE_C_COMPILER}" -r -nostdlib -fno-lto -u h5trav_visit -u
            h5trav_blocks_create "${archive}" -o "${object}.all"
    COMMAND "${CMAKE_OBJCOPY}" "--keep-global-symbols=${target_dir}/exports.txt"
            ${strip_option} -R .group -R .llvmbc -R .llvmcmd "${object}.all"
            "${object}"
    COMMAND "${CMAKE_COMMAND}" "-DCARGO=${H5TRAV_RS_CARGO}"
            "-DTARGET_DIRECTORY=${target_dir}" -P "${root}/cmake/licences.cmake"
    DEPENDS "${archive}" "${target_dir}/exports.txt"
    WORKING_DIRECTORY "${root}"
    COMMENT "Linking h5trav-rs into one object file"
    VERBATIM)
  add_custom_target(
    h5trav-rs
    DEPENDS "${object}"
    COMMENT "h5trav-rs is up to date")
  add_dependencies(h5trav-rs h5trav-rs-cargo)
  install(
    DIRECTORY "${target_dir}/licences/"
    DESTINATION share/licenses/h5trav-rs
    COMPONENT toolslibraries)
endfunction()
