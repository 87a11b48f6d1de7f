/* Declarations of the parts of upstream's tools library that we use. HDF5 installs no header for them.
 * In the shim build, cmake/abi.c checks each declaration against the HDF5 source tree. */
#ifndef H5TRAV_UPSTREAM_H
#define H5TRAV_UPSTREAM_H

#include <hdf5.h>
#include <stdbool.h>
#include <stdio.h>

/* A subset_t consists of four of these lists: start, stride, count and block. */
struct glue_subset_list {
    hsize_t *data;
    unsigned len;
};

union glue_plugin_id {
    const char *name;
    int value;
};

/* h5tools_vol_info_t and h5tools_vfd_info_t. `kind` is 0 for u.name, and 1 for u.value. */
struct glue_plugin {
    int kind;
    const void *info;
    union glue_plugin_id u;
};

/* h5tool_format_t consists of glue_format_start followed by glue_format_rest.
 * In HDF5 2.0 and later, GLUE_FORMAT_GAP additional pointers lie between them. */
struct glue_format_start {
    bool raw;
    const char *fmt_raw, *fmt_integers[10], *fmt_reals[2];
};

enum { GLUE_FORMAT_GAP = 4 };

struct glue_format_rest {
    int ascii, str_locale;
    unsigned str_repeat;
    const char *arr_pre, *arr_sep, *arr_suf;
    int arr_linebreak;
    const char *cmpd_name, *cmpd_sep, *cmpd_pre, *cmpd_suf, *cmpd_end;
    const void *cmpd_listv, *vlen_texts[4];
    const char *elmt_fmt, *elmt_suf1, *elmt_suf2, *idx_n_fmt, *idx_sep, *idx_fmt;
    unsigned line_ncols;
    size_t line_per_line;
    const char *line_pre, *line_1st, *line_cont, *line_suf, *line_sep;
    int line_multi_new;
    const char *line_indent;
    int skip_first, obj_hidefileno;
    const char *obj_format;
    int dset_hidefileno;
    const char *dset_formats[4];
    int pindex, do_escape;
};

/* The leading fields of h5tools_context_t. */
struct glue_context {
    size_t cur_column, cur_elmt;
    int need_prefix;
    unsigned ndims;
    hsize_t p_min_idx[H5S_MAX_RANK], p_max_idx[H5S_MAX_RANK];
    int prev_multiline;
    size_t prev_prefix_len;
    int continuation;
    hsize_t size_last_dim;
    unsigned indent_level, default_indent_level;
    hsize_t acc[H5S_MAX_RANK], pos[H5S_MAX_RANK], sm_pos;
    const void *cmpd_listv, *sset;
};

/* h5tools_str_t */
struct glue_string {
    char *s;
    size_t len, nalloc;
};

#ifndef IMPORT
#define IMPORT(name, ...) extern __typeof__(__VA_ARGS__) name
typedef void h5tool_format_t, h5tools_context_t;
typedef int h5trav_type_t;
typedef struct glue_string h5tools_str_t;
typedef struct glue_plugin h5tools_vfd_info_t, h5tools_vol_info_t;
#endif

IMPORT(H5_optind, int);
IMPORT(enable_error_stack, int);
IMPORT(H5tools_ERR_STACK_g, hid_t);
IMPORT(H5tools_ERR_CLS_g, hid_t);
IMPORT(H5E_tools_g, hid_t);
IMPORT(H5E_tools_min_id_g, hid_t);
IMPORT(H5TOOLS_BUFSIZE, hsize_t);
IMPORT(H5TOOLS_MALLOCSIZE, hsize_t);
IMPORT(bin_form, int);
IMPORT(bin_output, int);
IMPORT(packed_bits_num, unsigned);
IMPORT(rawattrstream, FILE *);
IMPORT(rawdatastream, FILE *);
IMPORT(rawoutstream, FILE *);
IMPORT(g_nTasks, int);
IMPORT(h5tools_canreadf, int(const char *, hid_t));
IMPORT(h5tools_close, void(void));
IMPORT(h5tools_dump_dset, int(FILE *, const h5tool_format_t *, h5tools_context_t *, hid_t));
IMPORT(h5tools_dump_mem, int(FILE *, const h5tool_format_t *, h5tools_context_t *, hid_t));
IMPORT(h5tools_render_element, bool(FILE *, const h5tool_format_t *, h5tools_context_t *, h5tools_str_t *,
                                    hsize_t *, size_t, hsize_t, hsize_t));
IMPORT(h5tools_str_close, void(h5tools_str_t *));
IMPORT(h5tools_str_reset, char *(h5tools_str_t *));
IMPORT(h5tools_str_sprint,
       char *(h5tools_str_t *, const h5tool_format_t *, hid_t, hid_t, void *, h5tools_context_t *));
IMPORT(h5tools_error_report, void(void));
IMPORT(h5tools_fopen, hid_t(const char *, unsigned, hid_t, bool, char *, size_t));
IMPORT(h5tools_set_fapl_vfd, herr_t(hid_t, h5tools_vfd_info_t *));
IMPORT(h5tools_set_fapl_vol, herr_t(hid_t, h5tools_vol_info_t *));
IMPORT(h5tools_setprogname, void(const char *));
IMPORT(h5tools_getstatus, int(void));
IMPORT(h5tools_init, void(void));
IMPORT(h5tools_setstatus, void(int));
IMPORT(get_class, const char *(H5T_class_t));
IMPORT(get_type, const char *(h5trav_type_t));
IMPORT(print_type, void(hid_t));

#endif
