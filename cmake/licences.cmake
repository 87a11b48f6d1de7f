# Copies our licence, and those of the crates that are linked in, to
# TARGET_DIRECTORY/licences. Run it in the crate's directory, after CARGO has
# built into TARGET_DIRECTORY and written its JSON messages to messages.json
# there.

file(REMOVE_RECURSE "${TARGET_DIRECTORY}/licences")
file(COPY LICENSE DESTINATION "${TARGET_DIRECTORY}/licences")
execute_process(
  COMMAND "${CARGO}" tree --locked --offline --package h5trav --edges
          normal,no-proc-macro --prefix none --format {p}
  OUTPUT_VARIABLE crates COMMAND_ERROR_IS_FATAL ANY)
# Our own crate is on the first line.
string(REGEX MATCHALL "\n[^ ]+ v[^ \n]+" crates "${crates}")
list(REMOVE_DUPLICATES crates)

foreach(crate ${crates})
  string(REGEX REPLACE "\n(.+) v(.+)" "\\1@\\2" package "${crate}")
  string(REGEX REPLACE "@.*" "" name "${package}")
  string(REPLACE "+" "[+]" pattern "${package}")
  # Cargo's artifact message has the crate's path, whether vendored or not.
  file(
    STRINGS "${TARGET_DIRECTORY}/messages.json" artifact
    REGEX "#${pattern}\".*\"manifest_path\"|\"manifest_path\".*#${pattern}\""
    LIMIT_COUNT 1
    ENCODING UTF-8)
  string(JSON manifest GET "${artifact}" manifest_path)
  get_filename_component(crate_directory "${manifest}" DIRECTORY)
  # A crate that bundles a C library has its licence one level down.
  file(
    GLOB licence_files
    RELATIVE "${crate_directory}"
    "${crate_directory}/LICEN[CS]E*" "${crate_directory}/COPYING*"
    "${crate_directory}/*/LICENSE" "${crate_directory}/*/COPYING")
  set(_destination "${TARGET_DIRECTORY}/licences/${name}")
  if(name STREQUAL blosc-src)
    # This crate has no licence file. Blosc's licence has the terms of ours.
    file(READ LICENSE terms)
    string(REGEX REPLACE "Copyright \\([^\n]*"
                         "Copyright (c) Francesc Alted and the Blosc developers"
                         terms "${terms}")
    file(WRITE "${_destination}/LICENSE" "${terms}")
  elseif(NOT licence_files)
    message(FATAL_ERROR "h5trav-rs: no licence file in ${crate_directory}.")
  endif()
  foreach(path ${licence_files})
    get_filename_component(directory "${_destination}/${path}" DIRECTORY)
    file(COPY "${crate_directory}/${path}" DESTINATION "${directory}")
  endforeach()
endforeach()
