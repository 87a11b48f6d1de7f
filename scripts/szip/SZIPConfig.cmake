# Defines an imported target for libaec's szip library. HDF5 1.14 requires that
# target, and libaec's CMake package does not define it.
find_path(SZIP_INCLUDE_DIR szlib.h REQUIRED)
find_library(SZIP_LIBRARY sz REQUIRED)
add_library(sz UNKNOWN IMPORTED GLOBAL)
set_target_properties(sz PROPERTIES IMPORTED_LOCATION "${SZIP_LIBRARY}"
                                    OUTPUT_NAME sz)
set(SZIP_LIBRARIES sz)
