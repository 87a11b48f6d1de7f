/* Static assertions on every struct layout and function signature that h5trav-rs shares with upstream.
 *
 * The shim compiles this file with the headers of the HDF5 source tree, so an incompatible tree fails to
 * build. The tests define OUR_HEADERS, to compile it with include/ instead. */
#ifdef OUR_HEADERS
#include <h5trav.h>
#include <h5trav_tools.h>
#else
#include "H5private.h"
#include "h5diff.h"
#include "h5tools_dump.h"
#include "h5tools_str.h"
#include "h5tools_utils.h"
#endif
#include <stddef.h>

#define ASSERT_ABI(condition, description)                                                                   \
    _Static_assert(condition, "h5trav-rs does not support this HDF5 release: " description " has changed")
#define ASSERT_TYPE(name, ...) ASSERT_ABI(__builtin_types_compatible_p(__typeof__(name), __VA_ARGS__), #name)

/* Together, these macros assert that a struct has exactly the listed fields, in the listed order. */
#define FIELD(type, field) ((type *)0)->field
#define OFFSET_AFTER(type, field, alignment)                                                                 \
    ((offsetof(type, field) + sizeof FIELD(type, field) + (alignment) - 1) / (alignment) * (alignment))
#define ASSERT_FIELD(type, field, offset, ...)                                                               \
    ASSERT_ABI(offsetof(type, field) == (offset) &&                                                          \
                   __builtin_types_compatible_p(__typeof__(FIELD(type, field)), __VA_ARGS__),                \
               #type "." #field)
#define ASSERT_FIRST_FIELD(type, field, ...) ASSERT_FIELD(type, field, 0, __VA_ARGS__)
#define ASSERT_NEXT_FIELD(type, previous_field, field, ...)                                                  \
    ASSERT_FIELD(type, field, OFFSET_AFTER(type, previous_field, _Alignof(__VA_ARGS__)), __VA_ARGS__)
#define ASSERT_LAST_FIELD(type, last_field)                                                                  \
    ASSERT_ABI(sizeof(type) == OFFSET_AFTER(type, last_field, _Alignof(type)), #type)

#if H5_VERSION_GE(2, 2, 0)
#define SEEN_PARAMETERS bool, const trav_seen_t *
ASSERT_FIRST_FIELD(trav_seen_t, token, H5O_token_t);
ASSERT_NEXT_FIELD(trav_seen_t, token, path, char *);
ASSERT_LAST_FIELD(trav_seen_t, path);
ASSERT_NEXT_FIELD(trav_table_t, fid, obj_token_size, size_t);
ASSERT_NEXT_FIELD(trav_table_t, obj_token_size, size, size_t);
ASSERT_NEXT_FIELD(trav_table_t, objs, priv_data, void *);
ASSERT_LAST_FIELD(trav_table_t, priv_data);
#else
#define SEEN_PARAMETERS const char *
ASSERT_NEXT_FIELD(trav_table_t, fid, size, size_t);
ASSERT_LAST_FIELD(trav_table_t, objs);
#endif

ASSERT_TYPE(h5trav_obj_func_t, herr_t (*)(const char *, const H5O_info2_t *, SEEN_PARAMETERS, void *));
ASSERT_TYPE(h5trav_lnk_func_t, herr_t (*)(const char *, const H5L_info2_t *, void *));
ASSERT_TYPE(h5trav_set_index, void(H5_index_t, H5_iter_order_t));
ASSERT_TYPE(h5trav_set_verbose, void(int));
ASSERT_TYPE(h5trav_visit,
            int(hid_t, const char *, bool, bool, h5trav_obj_func_t, h5trav_lnk_func_t, void *, unsigned));
ASSERT_TYPE(h5trav_print, int(hid_t));
ASSERT_TYPE(symlink_visit_add, herr_t(symlink_trav_t *, H5L_type_t, const char *, const char *));
ASSERT_TYPE(symlink_is_visited, bool(symlink_trav_t *, H5L_type_t, const char *, const char *));
ASSERT_TYPE(h5trav_getinfo, int(hid_t, trav_info_t *));
ASSERT_TYPE(h5trav_getindex, ssize_t(const trav_info_t *, const char *));
ASSERT_TYPE(trav_info_visit_obj, int(const char *, const H5O_info2_t *, SEEN_PARAMETERS, void *));
ASSERT_TYPE(trav_info_visit_lnk, int(const char *, const H5L_info2_t *, void *));
ASSERT_TYPE(trav_info_init, void(const char *, hid_t, trav_info_t **));
ASSERT_TYPE(trav_info_free, void(trav_info_t *));
ASSERT_TYPE(trav_info_add, void(trav_info_t *, const char *, h5trav_type_t));
ASSERT_TYPE(trav_fileinfo_add, void(trav_info_t *, hid_t));
ASSERT_TYPE(h5trav_gettable, int(hid_t, trav_table_t *));
ASSERT_TYPE(h5trav_getindext, int(const char *, const trav_table_t *));
ASSERT_TYPE(trav_table_init, void(hid_t, trav_table_t **));
ASSERT_TYPE(trav_table_free, void(trav_table_t *));
ASSERT_TYPE(trav_table_addflags, void(const unsigned *, char *, h5trav_type_t, trav_table_t *));
ASSERT_TYPE(init_objs, herr_t(hid_t, find_objs_t *, table_t **, table_t **, table_t **));
ASSERT_TYPE(search_obj, obj_t *(table_t *, const H5O_token_t *));
ASSERT_TYPE(free_table, void(table_t *));
ASSERT_TYPE(h5tools_str_sprint_reference, void(h5tools_str_t *, H5R_ref_t *));
ASSERT_TYPE(h5tools_str_sprint_old_reference, void(h5tools_str_t *, hid_t, H5R_type_t, void *));
ASSERT_TYPE(h5tools_getenv_update_hyperslab_bufsize, int(void));

ASSERT_ABI(H5TRAV_TYPE_UNKNOWN == -1 && H5TRAV_TYPE_GROUP == 0 && H5TRAV_TYPE_DATASET == 1 &&
               H5TRAV_TYPE_NAMED_DATATYPE == 2 && H5TRAV_TYPE_LINK == 3 && H5TRAV_TYPE_UDLINK == 4,
           "h5trav_type_t");

ASSERT_FIRST_FIELD(symlink_trav_path_t, type, H5L_type_t);
ASSERT_NEXT_FIELD(symlink_trav_path_t, type, file, char *);
ASSERT_NEXT_FIELD(symlink_trav_path_t, file, path, char *);
ASSERT_LAST_FIELD(symlink_trav_path_t, path);
ASSERT_FIRST_FIELD(symlink_trav_t, nalloc, size_t);
ASSERT_NEXT_FIELD(symlink_trav_t, nalloc, nused, size_t);
ASSERT_NEXT_FIELD(symlink_trav_t, nused, objs, symlink_trav_path_t *);
ASSERT_NEXT_FIELD(symlink_trav_t, objs, dangle_link, bool);
ASSERT_LAST_FIELD(symlink_trav_t, dangle_link);
ASSERT_FIRST_FIELD(trav_path_t, path, char *);
ASSERT_NEXT_FIELD(trav_path_t, path, type, h5trav_type_t);
ASSERT_NEXT_FIELD(trav_path_t, type, obj_token, H5O_token_t);
ASSERT_NEXT_FIELD(trav_path_t, obj_token, fileno, unsigned long);
ASSERT_LAST_FIELD(trav_path_t, fileno);
ASSERT_FIRST_FIELD(trav_info_t, nalloc, size_t);
ASSERT_NEXT_FIELD(trav_info_t, nalloc, nused, size_t);
ASSERT_NEXT_FIELD(trav_info_t, nused, fname, const char *);
ASSERT_NEXT_FIELD(trav_info_t, fname, fid, hid_t);
ASSERT_NEXT_FIELD(trav_info_t, fid, paths, trav_path_t *);
ASSERT_NEXT_FIELD(trav_info_t, paths, symlink_visited, symlink_trav_t);
ASSERT_NEXT_FIELD(trav_info_t, symlink_visited, opts, void *);
ASSERT_LAST_FIELD(trav_info_t, opts);
ASSERT_FIRST_FIELD(trav_link_t, new_name, char *);
ASSERT_LAST_FIELD(trav_link_t, new_name);
ASSERT_FIRST_FIELD(trav_obj_t, obj_token, H5O_token_t);
ASSERT_NEXT_FIELD(trav_obj_t, obj_token, flags, unsigned[2]);
ASSERT_NEXT_FIELD(trav_obj_t, flags, is_same_trgobj, bool);
ASSERT_NEXT_FIELD(trav_obj_t, is_same_trgobj, name, char *);
ASSERT_NEXT_FIELD(trav_obj_t, name, type, h5trav_type_t);
ASSERT_NEXT_FIELD(trav_obj_t, type, links, trav_link_t *);
ASSERT_NEXT_FIELD(trav_obj_t, links, sizelinks, size_t);
ASSERT_NEXT_FIELD(trav_obj_t, sizelinks, nlinks, size_t);
ASSERT_LAST_FIELD(trav_obj_t, nlinks);
ASSERT_FIRST_FIELD(trav_table_t, fid, hid_t);
ASSERT_NEXT_FIELD(trav_table_t, size, nobjs, size_t);
ASSERT_NEXT_FIELD(trav_table_t, nobjs, objs, trav_obj_t *);
ASSERT_FIRST_FIELD(obj_t, obj_token, H5O_token_t);
ASSERT_NEXT_FIELD(obj_t, obj_token, objname, char *);
ASSERT_NEXT_FIELD(obj_t, objname, displayed, bool);
ASSERT_NEXT_FIELD(obj_t, displayed, recorded, bool);
ASSERT_LAST_FIELD(obj_t, recorded);
ASSERT_FIRST_FIELD(table_t, fid, hid_t);
ASSERT_NEXT_FIELD(table_t, fid, size, size_t);
ASSERT_NEXT_FIELD(table_t, size, nobjs, size_t);
ASSERT_NEXT_FIELD(table_t, nobjs, objs, obj_t *);
ASSERT_LAST_FIELD(table_t, objs);
ASSERT_FIRST_FIELD(find_objs_t, fid, hid_t);
ASSERT_NEXT_FIELD(find_objs_t, fid, group_table, table_t *);
ASSERT_NEXT_FIELD(find_objs_t, group_table, type_table, table_t *);
ASSERT_NEXT_FIELD(find_objs_t, type_table, dset_table, table_t *);
ASSERT_LAST_FIELD(find_objs_t, dset_table);
ASSERT_FIRST_FIELD(h5tools_str_t, s, char *);
ASSERT_NEXT_FIELD(h5tools_str_t, s, len, size_t);
ASSERT_NEXT_FIELD(h5tools_str_t, len, nalloc, size_t);
ASSERT_LAST_FIELD(h5tools_str_t, nalloc);

#if !defined(OUR_HEADERS) && !defined(ONLY_H5TRAV)
#if !H5_VERSION_GE(1, 14, 5)
#error "h5trav-rs needs HDF5 1.14.5 or later."
#endif
#define IMPORT ASSERT_TYPE
#include "../src/upstream/tools_library.h"

#define ASSERT_SAME_FIELD(upstream_type, glue_type, field)                                                   \
    ASSERT_ABI(offsetof(upstream_type, field) == offsetof(glue_type, field) &&                               \
                   sizeof FIELD(upstream_type, field) == sizeof FIELD(glue_type, field),                     \
               #upstream_type "." #field)

#define ASSERT_PLUGIN_LAYOUT(upstream_type, info_field, by_name)                                             \
    ASSERT_ABI(sizeof(upstream_type) == sizeof(struct glue_plugin) && by_name == 0 &&                        \
                   offsetof(upstream_type, info_field) == offsetof(struct glue_plugin, info) &&              \
                   offsetof(upstream_type, u) == offsetof(struct glue_plugin, u),                            \
               #upstream_type)
ASSERT_PLUGIN_LAYOUT(h5tools_vol_info_t, info_string, VOL_BY_NAME);
ASSERT_PLUGIN_LAYOUT(h5tools_vfd_info_t, info, VFD_BY_NAME);
ASSERT_SAME_FIELD(subset_d, struct glue_subset_list, data);
ASSERT_SAME_FIELD(subset_d, struct glue_subset_list, len);
ASSERT_ABI(offsetof(struct subset_t, stride) == sizeof(subset_d) &&
               offsetof(struct subset_t, count) == 2 * sizeof(subset_d) &&
               offsetof(struct subset_t, block) == 3 * sizeof(subset_d),
           "subset_t");

#define FORMAT_GAP_BYTES (H5_VERSION_GE(2, 0, 0) ? GLUE_FORMAT_GAP * sizeof(void *) : 0)
#define X(field)                                                                                             \
    ASSERT_ABI(offsetof(h5tool_format_t, field) == sizeof(struct glue_format_start) + FORMAT_GAP_BYTES +     \
                                                       offsetof(struct glue_format_rest, field),             \
               "h5tool_format_t." #field);
/* clang-format off */
X(ascii) X(str_locale) X(str_repeat) X(arr_pre) X(arr_sep) X(arr_suf) X(arr_linebreak)
X(cmpd_name) X(cmpd_sep) X(cmpd_pre) X(cmpd_suf) X(cmpd_end) X(elmt_fmt) X(elmt_suf1) X(elmt_suf2)
X(idx_n_fmt) X(idx_sep) X(idx_fmt) X(line_ncols) X(line_per_line) X(line_pre) X(line_1st) X(line_cont)
X(line_suf) X(line_sep) X(line_multi_new) X(line_indent) X(pindex) X(do_escape)
#undef X
#define X(field) ASSERT_SAME_FIELD(h5tool_format_t, struct glue_format_start, field);
X(raw) X(fmt_raw)
ASSERT_ABI(offsetof(h5tool_format_t, fmt_float) == offsetof(struct glue_format_start, fmt_reals[FORMAT_GAP_BYTES ? 0 : 1]), "fmt_float");
ASSERT_ABI(offsetof(h5tool_format_t, fmt_double) == offsetof(struct glue_format_start, fmt_reals[FORMAT_GAP_BYTES ? 1 : 0]), "fmt_double");
#undef X
#define X(field) ASSERT_SAME_FIELD(h5tools_context_t, struct glue_context, field);
X(cur_column) X(cur_elmt) X(need_prefix) X(prev_multiline) X(prev_prefix_len) X(continuation)
X(indent_level) X(default_indent_level) X(cmpd_listv) X(sset)
#undef X
/* clang-format on */
#endif
