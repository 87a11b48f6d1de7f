/* h5trav-rs: the replaced functions of upstream's h5tools_utils.h and h5tools_str.h.
 * Generated from src/capi by `make header`. */

#ifndef RS_H5TRAV_TOOLS_H
#define RS_H5TRAV_TOOLS_H

#include <hdf5.h>
#include <stdbool.h>

/**
 * An object and the first path at which the traversal visited it.
 */
typedef struct obj_t {
  H5O_token_t obj_token;
  /**
   * The object's path. For an anonymous committed datatype, the path of the first dataset that uses
   * it.
   */
  char *objname;
  /**
   * Reserved for the caller. Initially false.
   */
  bool displayed;
  /**
   * False for an anonymous committed datatype, and otherwise true.
   */
  bool recorded;
} obj_t;

/**
 * A table of the groups, the datasets or the committed datatypes of a file.
 */
typedef struct table_t {
  hid_t fid;
  /**
   * The number of elements allocated for `objs`.
   */
  size_t size;
  /**
   * The number of elements in use.
   */
  size_t nobjs;
  struct obj_t *objs;
} table_t;

/**
 * A file identifier and the three tables that `init_objs` creates for it.
 */
typedef struct find_objs_t {
  hid_t fid;
  struct table_t *group_table;
  struct table_t *type_table;
  struct table_t *dset_table;
} find_objs_t;

/**
 * A growable string of the tools library. Zero-initialize it before the first use.
 */
typedef struct h5tools_str_t {
  /**
   * The NUL-terminated text, allocated with `malloc`.
   */
  char *s;
  /**
   * The length of `s`, excluding the terminator.
   */
  size_t len;
  /**
   * The allocated size of `s` in bytes.
   */
  size_t nalloc;
} h5tools_str_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Traverses the file `fid`, and creates tables of its groups, datasets and committed datatypes. Stores
 * them in `*group_table`, `*dset_table` and `*type_table`, and also in `*info`. Free each table with
 * `free_table`.
 *
 * Returns 0 on success, or -1 on failure, in which case no tables are created. An unreadable object is
 * reported on stderr and omitted. The return value is then still 0, so that h5dump prints the other
 * objects, but the tool's exit status is set to failure. If the links of a group are unreadable, the
 * return value is -1.
 *
 * # Safety
 * Each pointer must be NULL or writable.
 */
herr_t init_objs(hid_t fid,
                 struct find_objs_t *info,
                 struct table_t **group_table,
                 struct table_t **dset_table,
                 struct table_t **type_table);

/**
 * Returns the first element of `table` whose token equals `*obj_token`. Returns NULL if there is none,
 * or if an argument is NULL.
 *
 * # Safety
 * `table` must be NULL or a valid table, and `obj_token` must be NULL or point to a token.
 */
struct obj_t *search_obj(struct table_t *table,
                         const H5O_token_t *obj_token);

/**
 * Frees `table` and its paths. Does nothing if it is NULL.
 *
 * # Safety
 * `table` must be NULL or a valid table, and must not be used afterwards.
 */
void free_table(struct table_t *table);

/**
 * Sets the tools' hyperslab buffer size from the environment variable `H5TOOLS_BUFSIZE`, and returns
 * 1. If the value is invalid, prints a message and exits the process with status 1.
 */
int h5tools_getenv_update_hyperslab_bufsize(void);

/**
 * Appends the quoted target of the reference `vp` to `str`: ` "<file><object>"`, or `
 * "<file><object>/<attribute>"` for an attribute reference. Exits the process on failure.
 *
 * # Safety
 * `str` must be NULL or a valid string, and `vp` must be NULL or a valid reference.
 */
void h5tools_str_sprint_reference(struct h5tools_str_t *str, H5R_ref_t *vp);

/**
 * Appends ` "<object>"` to `str`, with the path of the object that `vp` refers to in the file of
 * `container`. `ref_type` is `H5R_OBJECT` or `H5R_DATASET_REGION`. Exits the process on failure.
 *
 * # Safety
 * `str` must be NULL or a valid string, and `vp` must be NULL or point to a reference of type
 * `ref_type`.
 */
void h5tools_str_sprint_old_reference(struct h5tools_str_t *str,
                                      hid_t container,
                                      H5R_type_t ref_type,
                                      void *vp);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* RS_H5TRAV_TOOLS_H */
