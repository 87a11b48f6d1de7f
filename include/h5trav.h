/* h5trav-rs: traversal of an HDF5 file. This header replaces upstream's h5trav.h.
 * Generated from src/capi by `make header`. */

#ifndef RS_H5TRAV_H
#define RS_H5TRAV_H

#include <hdf5.h>
#include <stdbool.h>

#include "h5trav_blocks.h"

/** 1 for HDF5 1.14 to 2.1, and 2 for HDF5 2.2 and later. It is the number in the library's soname. */
#if H5_VERSION_GE(2, 2, 0)
#define H5TRAV_ABI 2
#define H5TRAV_ABI_2
#else
#define H5TRAV_ABI 1
#endif

/** The type of the object or link at a path. */
typedef enum {
  H5TRAV_TYPE_UNKNOWN = -1,
  H5TRAV_TYPE_GROUP,
  H5TRAV_TYPE_DATASET,
  H5TRAV_TYPE_NAMED_DATATYPE,
  H5TRAV_TYPE_LINK,
  H5TRAV_TYPE_UDLINK
} h5trav_type_t;

#if defined(H5TRAV_ABI_2)
/**
 * An object's token and the first path at which the traversal visited it.
 */
typedef struct trav_seen_t {
  H5O_token_t token;
  char *path;
} trav_seen_t;
#endif

#if !defined(H5TRAV_ABI_2)
/**
 * The callback for an object at `path`. `first_seen` is the path at which the object was first
 * visited, or NULL on the first visit. A negative return value stops the traversal. The pointer
 * arguments are valid only until the callback returns.
 */
typedef herr_t (*h5trav_obj_func_t)(const char *path,
                                    const H5O_info2_t *oinfo,
                                    const char *first_seen,
                                    void *udata);
#endif

#if defined(H5TRAV_ABI_2)
/**
 * The callback for an object at `path`. `seen` is non-NULL if the object was already visited or its
 * hard link count is above 1, but always NULL on the initial visit of the start object. A negative
 * return value stops the traversal. The pointer arguments are valid only until the callback returns.
 */
typedef herr_t (*h5trav_obj_func_t)(const char *path,
                                    const H5O_info2_t *oinfo,
                                    bool already_visited,
                                    const struct trav_seen_t *seen,
                                    void *udata);
#endif

/**
 * The callback for a soft, external or user-defined link at `path`. A negative return value stops the
 * traversal. The pointer arguments are valid only until the callback returns.
 */
typedef herr_t (*h5trav_lnk_func_t)(const char *path, const H5L_info2_t *linfo, void *udata);

/**
 * One path of a file. For a soft, external or user-defined link, `obj_token` is `H5O_TOKEN_UNDEF` and
 * `fileno` is 0.
 */
typedef struct trav_path_t {
  char *path;
  h5trav_type_t type;
  H5O_token_t obj_token;
  unsigned long fileno;
} trav_path_t;

/**
 * The value of a soft or external link that was followed. The strings are allocated with `malloc`.
 */
typedef struct symlink_trav_path_t {
  H5L_type_t type;
  /**
   * The target file name of an external link. NULL for any other link.
   */
  char *file;
  /**
   * The target path.
   */
  char *path;
} symlink_trav_path_t;

/**
 * The links that a caller has followed. The caller zero-initializes the struct, and frees `objs` and
 * the strings of its elements.
 */
typedef struct symlink_trav_t {
  /**
   * The number of elements allocated for `objs`.
   */
  size_t nalloc;
  /**
   * The number of elements in use.
   */
  size_t nused;
  struct symlink_trav_path_t *objs;
  /**
   * Reserved for the caller.
   */
  bool dangle_link;
} symlink_trav_t;

/**
 * A list of paths. An object with several hard links has one element for each path.
 */
typedef struct trav_info_t {
  /**
   * The number of elements allocated for `paths`.
   */
  size_t nalloc;
  /**
   * The number of elements in use.
   */
  size_t nused;
  /**
   * The `filename` pointer that was passed to `trav_info_init`. The string is not copied.
   */
  const char *fname;
  hid_t fid;
  struct trav_path_t *paths;
  struct symlink_trav_t symlink_visited;
  /**
   * Reserved for the caller. Initially NULL.
   */
  void *opts;
} trav_info_t;

/**
 * An additional path of an object that has several hard links.
 */
typedef struct trav_link_t {
  char *new_name;
} trav_link_t;

/**
 * An object, or a soft, external or user-defined link. For a link, `type` is `H5TRAV_TYPE_LINK` and
 * `obj_token` is `H5O_TOKEN_UNDEF`.
 */
typedef struct trav_obj_t {
  H5O_token_t obj_token;
  /**
   * Used by h5diff: whether this path exists in the first file and in the second file.
   */
  unsigned int flags[2];
  /**
   * Used by h5diff: whether the two paths resolve to the same object.
   */
  bool is_same_trgobj;
  /**
   * The first path at which the traversal visited the object.
   */
  char *name;
  h5trav_type_t type;
  /**
   * The object's additional paths.
   */
  struct trav_link_t *links;
  /**
   * The number of elements allocated for `links`.
   */
  size_t sizelinks;
  /**
   * The number of elements of `links` in use.
   */
  size_t nlinks;
} trav_obj_t;

#if !defined(H5TRAV_ABI_2)
/**
 * A table with one element for each object, and one for each soft, external or user-defined link.
 */
typedef struct trav_table_t {
  hid_t fid;
  /**
   * The number of elements allocated for `objs`.
   */
  size_t size;
  /**
   * The number of elements in use.
   */
  size_t nobjs;
  struct trav_obj_t *objs;
} trav_table_t;
#endif

#if defined(H5TRAV_ABI_2)
/**
 * A table with one element for each object, and one for each soft, external or user-defined link.
 */
typedef struct trav_table_t {
  hid_t fid;
  /**
   * The number of significant bytes in an object token.
   */
  size_t obj_token_size;
  /**
   * The number of elements allocated for `objs`.
   */
  size_t size;
  /**
   * The number of elements in use.
   */
  size_t nobjs;
  struct trav_obj_t *objs;
  /**
   * Always NULL.
   */
  void *priv_data;
} trav_table_t;
#endif

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Sets the index type and the iteration order of all later traversals in the process. The defaults are
 * `H5_INDEX_NAME` and `H5_ITER_INC`.
 */
void h5trav_set_index(H5_index_t index,
                      H5_iter_order_t order);

/**
 * Visits the links of the group `grp_name` in `file_id`. If `recurse` is true, also visits those of
 * every group below it, depth first. If `visit_start` is true, first visits `grp_name` itself.
 *
 * `visit_obj` is called for each hard link, and `visit_lnk` for every other link. Both receive
 * `udata`. Either callback may be NULL, and may start another traversal. `fields` selects the
 * `H5O_INFO_*` fields to retrieve for each object, and must include `H5O_INFO_BASIC`.
 *
 * An unreadable object is reported on stderr, and the traversal continues. Returns 0 on success, or -1
 * if any object was unreadable or a callback failed.
 *
 * # Safety
 * `grp_name` must be NULL or a NUL-terminated string, and both callbacks must accept `udata`.
 */
int h5trav_visit(hid_t file_id,
                 const char *grp_name,
                 bool visit_start,
                 bool recurse,
                 h5trav_obj_func_t visit_obj,
                 h5trav_lnk_func_t visit_lnk,
                 void *udata,
                 unsigned int fields);

/**
 * Makes `h5trav_print` also list attributes if `print_verbose` is greater than 0.
 */
void h5trav_set_verbose(int print_verbose);

/**
 * Prints one line on `stdout` for each path of the file `fid`. Returns 0 on success, or -1 on failure.
 */
int h5trav_print(hid_t fid);

#if !defined(H5TRAV_ABI_2)
/**
 * An object callback for `h5trav_visit` that appends `path` to the `trav_info_t` in `udata`. Returns 0
 * on success, or -1 on failure.
 *
 * # Safety
 * Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_info_t`.
 */
int trav_info_visit_obj(const char *path,
                        const H5O_info2_t *oinfo,
                        const char *_first_seen,
                        void *udata);
#endif

#if defined(H5TRAV_ABI_2)
/**
 * An object callback for `h5trav_visit` that appends `path` to the `trav_info_t` in `udata`. Returns 0
 * on success, or -1 on failure.
 *
 * # Safety
 * Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_info_t`.
 */
int trav_info_visit_obj(const char *path,
                        const H5O_info2_t *oinfo,
                        bool _already_visited,
                        const struct trav_seen_t *_seen,
                        void *udata);
#endif

#if !defined(H5TRAV_ABI_2)
/**
 * An object callback for `h5trav_visit` that adds the object to the `trav_table_t` in `udata`. If
 * `first_seen` is non-NULL, adds `path` to the `links` of the existing element instead. Returns 0 on
 * success, or -1 on failure.
 *
 * # Safety
 * Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_table_t`.
 */
int trav_table_visit_obj(const char *path,
                         const H5O_info2_t *oinfo,
                         const char *first_seen,
                         void *udata);
#endif

#if defined(H5TRAV_ABI_2)
/**
 * An object callback for `h5trav_visit` that adds the object to the `trav_table_t` in `udata`. If
 * `already_visited` is true, adds `path` to the `links` of the existing element instead. Returns 0 on
 * success, or -1 on failure.
 *
 * # Safety
 * Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_table_t`.
 */
int trav_table_visit_obj(const char *path,
                         const H5O_info2_t *oinfo,
                         bool already_visited,
                         const struct trav_seen_t *seen,
                         void *udata);
#endif

/**
 * Creates an empty list and stores it in `*info`. Free it with `trav_info_free`. Exits the process on
 * failure.
 *
 * # Safety
 * `info` must be NULL or writable.
 */
void trav_info_init(const char *filename,
                    hid_t fileid,
                    struct trav_info_t **info);

/**
 * Frees `info`, its paths, and the links in its `symlink_visited`. Does nothing if `info` is NULL.
 *
 * # Safety
 * `info` must be NULL or a valid list, and must not be used afterwards.
 */
void trav_info_free(struct trav_info_t *info);

/**
 * Appends an element with a copy of `path`, the type `obj_type` and the token `H5O_TOKEN_UNDEF`. Does
 * nothing if `info` is NULL. Exits the process on failure.
 *
 * # Safety
 * `info` must be NULL or a valid list, and `path` must be NULL or a NUL-terminated string.
 */
void trav_info_add(struct trav_info_t *info,
                   const char *path,
                   h5trav_type_t obj_type);

/**
 * Resolves the path of the last element of `info` relative to `loc_id`, and sets that element's
 * `obj_token` and `fileno`. Leaves them unchanged if the path cannot be resolved. Exits the process if
 * `info` is NULL.
 *
 * # Safety
 * `info` must be NULL or a valid list.
 */
void trav_fileinfo_add(struct trav_info_t *info,
                       hid_t loc_id);

/**
 * A link callback for `h5trav_visit` that appends `path` to the `trav_info_t` in `udata`. Returns 0 on
 * success, or -1 on failure.
 *
 * # Safety
 * Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_info_t`.
 */
int trav_info_visit_lnk(const char *path,
                        const H5L_info2_t *linfo,
                        void *udata);

/**
 * Traverses the file `file_id`, and appends every path to `info`. Returns 0 on success, or -1 on
 * failure.
 *
 * # Safety
 * `info` must be NULL or a valid list.
 */
int h5trav_getinfo(hid_t file_id, struct trav_info_t *info);

/**
 * Returns the index of the first element of `info` whose path is `obj`. The leading slash of `obj` is
 * optional. Returns -1 if there is no such element, or if an argument is NULL.
 *
 * # Safety
 * `info` must be NULL or a valid list, and `obj` must be NULL or a NUL-terminated string.
 */
ssize_t h5trav_getindex(const struct trav_info_t *info,
                        const char *obj);

/**
 * Creates an empty table for the file `fid` and stores it in `*table`. Free it with `trav_table_free`.
 * Exits the process on failure.
 *
 * # Safety
 * `table` must be NULL or writable.
 */
void trav_table_init(hid_t fid,
                     struct trav_table_t **table);

/**
 * Frees `table` and all its paths. Does nothing if it is NULL.
 *
 * # Safety
 * `table` must be NULL or a valid table, and must not be used afterwards.
 */
void trav_table_free(struct trav_table_t *table);

/**
 * Appends an element with `flags[0]` and `flags[1]`, a copy of `objname`, the given `type` and the
 * token `H5O_TOKEN_UNDEF`. Does nothing if `table` is NULL. Exits the process on failure.
 *
 * # Safety
 * `flags` must be NULL or point to two elements, `objname` must be NULL or a NUL-terminated string,
 * and `table` must be NULL or a valid table.
 */
void trav_table_addflags(const unsigned int *flags,
                         char *objname,
                         h5trav_type_t type,
                         struct trav_table_t *table);

/**
 * A link callback for `h5trav_visit` that appends `path` to the `trav_table_t` in `udata`. Returns 0
 * on success, or -1 on failure.
 *
 * # Safety
 * Each pointer must be NULL or valid, and a non-NULL `udata` must point to a `trav_table_t`.
 */
int trav_table_visit_lnk(const char *path,
                         const H5L_info2_t *_linfo,
                         void *udata);

/**
 * Traverses the file `fid`, and adds every object and link to `travt`. Returns 0 on success, or -1 on
 * failure.
 *
 * # Safety
 * `travt` must be NULL or a valid table.
 */
int h5trav_gettable(hid_t fid,
                    struct trav_table_t *travt);

/**
 * Returns the index of the first element of `travt` that has the path `obj`, in `name` or in `links`.
 * The leading slash of `obj` is optional. Returns -1 if there is no such element, or if an argument is
 * NULL.
 *
 * # Safety
 * `obj` must be NULL or a NUL-terminated string, and `travt` must be NULL or a valid table.
 */
int h5trav_getindext(const char *obj,
                     const struct trav_table_t *travt);

/**
 * Appends a link with the target `path` to `visited`. `file` is read only if `type` is
 * `H5L_TYPE_EXTERNAL`. Returns 0 on success, or -1 on failure.
 *
 * # Safety
 * `visited` must be NULL or a valid list. `file` and `path` must be NULL or NUL-terminated strings.
 */
herr_t symlink_visit_add(struct symlink_trav_t *visited,
                         H5L_type_t type,
                         const char *file,
                         const char *path);

/**
 * Returns whether `visited` contains a link with this `type`, `file` and `path`. When a link callback
 * asks about its own link, the result is true only if the earlier link also resolved to the same
 * object. Returns false if a required argument is NULL.
 *
 * # Safety
 * `visited` must be NULL or a valid list. `file` and `path` must be NULL or NUL-terminated strings.
 */
bool symlink_is_visited(struct symlink_trav_t *visited,
                        H5L_type_t type,
                        const char *file,
                        const char *path);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* RS_H5TRAV_H */
