/* Everything that the library imports from libhdf5 and from the tools library. */
#ifndef H5TRAV_GLUE_H
#define H5TRAV_GLUE_H

#include "../../upstream/tools_library.h"

/* clang-format off */
#define GLUE_LIBHDF5(X) \
    X(H5_optind) X(H5atclose) X(H5free_memory) X(H5get_libversion) X(H5resize_memory) \
    X(H5Acreate2) X(H5Aexists) X(H5Aget_space) X(H5Aget_type) X(H5Aiterate2) X(H5Aiterate_by_name) \
    X(H5Aopen) X(H5Aread) X(H5Awrite) \
    X(H5Dchunk_iter) X(H5Dcreate2) X(H5Dcreate_anon) X(H5Dfill) X(H5Dget_chunk_storage_size) \
    X(H5Dget_access_plist) X(H5Dget_create_plist) X(H5Dget_offset) X(H5Dget_space) X(H5Dget_storage_size) X(H5Dget_type) \
    X(H5Dread) X(H5Dwrite) X(H5Dwrite_chunk) \
    X(H5E_CANTOPENFILE_g) X(H5E_ERR_CLS_g) X(H5E_IO_g) X(H5E_LINK_g) X(H5E_NLINKS_g) \
    X(H5E_WRITEERROR_g) \
    X(H5Eauto_is_v2) X(H5Eget_auto2) X(H5Eget_num) X(H5Epush2) X(H5Eset_auto2) X(H5Ewalk2) \
    X(H5FDdriver_query) X(H5Fclose) X(H5Fcreate) X(H5Fget_access_plist) X(H5Fget_create_plist) \
    X(H5Fget_filesize) X(H5Fget_free_sections) X(H5Fget_info2) \
    X(H5Fget_intent) X(H5Fget_mdc_config) X(H5Fget_mdc_hit_rate) X(H5Fget_mdc_size) X(H5Fget_name) \
    X(H5Fget_obj_count) X(H5Fget_vfd_handle) X(H5Fopen) X(H5Freset_mdc_hit_rate_stats) \
    X(H5Fset_libver_bounds) X(H5Fset_mdc_config) \
    X(H5Gcreate2) X(H5Gcreate_anon) X(H5Gget_create_plist) X(H5Gget_info) \
    X(H5Idec_ref) X(H5Iget_file_id) X(H5Iget_name) X(H5Iget_type) X(H5Iinc_ref) \
    X(H5Lcopy) X(H5Lcreate_hard) X(H5Lexists) X(H5Lget_info2) X(H5Lget_val) X(H5Literate2) \
    X(H5Lregister) X(H5Lunpack_elink_val) \
    X(H5Oclose) X(H5Ocopy) X(H5Oget_comment) X(H5Oget_info3) X(H5Oget_info_by_name3) \
    X(H5Oget_native_info) X(H5Oget_native_info_by_name) \
    X(H5Oincr_refcount) X(H5Oopen) X(H5Oopen_by_token) X(H5Oset_comment) \
    X(H5Otoken_from_str) X(H5Otoken_to_str) \
    X(H5P_CLS_ATTRIBUTE_CREATE_ID_g) X(H5P_CLS_DATASET_CREATE_ID_g) X(H5P_CLS_DATATYPE_CREATE_ID_g) \
    X(H5P_CLS_FILE_ACCESS_ID_g) X(H5P_CLS_FILE_CREATE_ID_g) X(H5P_CLS_GROUP_CREATE_ID_g) \
    X(H5P_CLS_LINK_CREATE_ID_g) X(H5P_CLS_OBJECT_COPY_ID_g) X(H5Pcopy) X(H5Pcreate) X(H5Pdecode) \
    X(H5Pencode2) X(H5Pfill_value_defined) X(H5Pget_alloc_time) X(H5Pget_attr_creation_order) \
    X(H5Pget_attr_phase_change) X(H5Pget_chunk) X(H5Pget_chunk_opts) X(H5Pget_driver) X(H5Pget_external) \
    X(H5Pget_external_count) X(H5Pget_file_space_page_size) X(H5Pget_file_space_strategy) \
    X(H5Pget_fill_time) X(H5Pget_fill_value) X(H5Pget_filter2) X(H5Pget_layout) X(H5Pget_libver_bounds) \
    X(H5Pget_link_creation_order) X(H5Pget_nfilters) X(H5Pget_shared_mesg_nindexes) X(H5Pget_sizes) \
    X(H5Pget_userblock) X(H5Pget_virtual_count) X(H5Pget_virtual_dsetname) X(H5Pget_virtual_filename) \
    X(H5Pget_virtual_printf_gap) X(H5Pget_virtual_srcspace) X(H5Pget_virtual_view) \
    X(H5Pget_virtual_vspace) X(H5Pget_vol_cap_flags) X(H5Pset_alignment) X(H5Pset_alloc_time) \
    X(H5Pset_attr_creation_order) X(H5Pset_attr_phase_change) X(H5Pset_char_encoding) X(H5Pset_chunk) \
    X(H5Pset_chunk_opts) X(H5Pset_copy_object) X(H5Pset_fapl_core) X(H5Pset_fapl_sec2) \
    X(H5Pset_file_space_page_size) \
    X(H5Pset_file_space_strategy) X(H5Pset_fill_time) X(H5Pset_fill_value) X(H5Pset_filter) \
    X(H5Pset_layout) X(H5Pset_libver_bounds) X(H5Pset_link_creation_order) X(H5Pset_link_phase_change) \
    X(H5Pset_meta_block_size) X(H5Pset_obj_track_times) X(H5Pset_page_buffer_size) \
    X(H5Pset_shared_mesg_index) X(H5Pset_shared_mesg_nindexes) X(H5Pset_userblock) \
    X(H5Rcreate) X(H5Rcreate_attr) X(H5Rcreate_object) X(H5Rcreate_region) X(H5Rdereference2) \
    X(H5Rdestroy) X(H5Rget_attr_name) X(H5Rget_file_name) X(H5Rget_name) X(H5Rget_obj_name) \
    X(H5Rget_obj_type2) X(H5Rget_region) X(H5Rget_type) X(H5Ropen_object) X(H5Ropen_region) \
    X(H5Screate) X(H5Screate_simple) X(H5Sget_regular_hyperslab) \
    X(H5Sget_select_elem_npoints) X(H5Sget_select_elem_pointlist) X(H5Sget_select_hyper_blocklist) \
    X(H5Sget_select_hyper_nblocks) X(H5Sget_select_type) X(H5Sget_simple_extent_dims) \
    X(H5Sget_simple_extent_type) X(H5Sis_regular_hyperslab) X(H5Sselect_all) X(H5Sselect_hyperslab) \
    X(H5T_STD_REF_DSETREG_g) X(H5T_STD_REF_OBJ_g) X(H5T_STD_REF_g) X(H5Tcommit_anon) X(H5Tcommitted) \
    X(H5Tcopy) X(H5Tencode) X(H5Tequal) X(H5Tget_array_dims2) X(H5Tget_class) X(H5Tget_create_plist) \
    X(H5Tget_ebias) X(H5Tget_fields) X(H5Tget_member_name) X(H5Tget_member_offset) X(H5Tget_member_type) \
    X(H5Tget_member_value) X(H5Tget_native_type) X(H5Tget_nmembers) X(H5Tget_norm) X(H5Tget_offset) \
    X(H5Tget_order) X(H5Tget_precision) X(H5Tget_sign) X(H5Tget_size) X(H5Tget_strpad) X(H5Tget_super) \
    X(H5Tarray_create2) X(H5Tcreate) X(H5Tenum_create) X(H5Tenum_insert) X(H5Tinsert) X(H5Tvlen_create) \
    X(H5Tget_tag) X(H5Tis_variable_str) X(H5Treclaim) \
    X(H5VLget_connector_name) X(H5VLnative_token_to_addr) \
    X(H5Zfilter_avail) X(H5Zregister)

#define GLUE_TOOLS(X) \
    X(enable_error_stack) X(H5tools_ERR_STACK_g) X(H5tools_ERR_CLS_g) X(H5E_tools_g) X(H5E_tools_min_id_g) \
    X(H5TOOLS_BUFSIZE) X(H5TOOLS_MALLOCSIZE) X(g_nTasks) \
    X(h5tools_getstatus) \
    X(h5tools_set_fapl_vfd) X(h5tools_set_fapl_vol) \
    X(bin_form) X(bin_output) X(packed_bits_num) X(rawattrstream) X(rawdatastream) X(rawoutstream) \
    X(h5tools_str_close) X(h5tools_str_reset) \
    X(get_class) X(get_type) X(print_type)
/* clang-format on */

#define GLUE_FIELD(name) __typeof__(name) *name;

/* The import tables. A field is null if its symbol is not linked. */
extern const struct glue_libhdf5 {
    GLUE_LIBHDF5(GLUE_FIELD)
} glue_libhdf5;

extern const struct glue_tools {
    GLUE_TOOLS(GLUE_FIELD)
} glue_tools;

/* Upstream's definitions of the replaced functions. build.rs generates the list from cmake/exports.txt. */
const struct glue_replaced {
    GLUE_REPLACED(GLUE_FIELD)
} *glue_replaced(void);

/* Macros that bindgen cannot evaluate. */
static const hid_t GLUE_DEFAULT = H5P_DEFAULT;
static const hid_t GLUE_ALL = H5S_ALL;
static const unsigned GLUE_READ_ONLY = 0; /* H5F_ACC_RDONLY, whose macro expands to a call of H5open */

static const unsigned GLUE_TRUNCATE = 2; /* H5F_ACC_TRUNC, for the same reason */
static const unsigned GLUE_SHARED_SDSPACE = H5O_SHMESG_SDSPACE_FLAG;
static const unsigned GLUE_SHARED_DTYPE = H5O_SHMESG_DTYPE_FLAG;
static const unsigned GLUE_SHARED_FILL = H5O_SHMESG_FILL_FLAG;
static const unsigned GLUE_SHARED_PLINE = H5O_SHMESG_PLINE_FLAG;
static const unsigned GLUE_SHARED_ATTR = H5O_SHMESG_ATTR_FLAG;

/* Calls H5Dread_chunk, whose symbol name differs between versions with the same ABI. */
herr_t glue_read_chunk(hid_t dataset, const hsize_t *start, uint32_t *filter_mask, void *buffer, size_t size);

/* Calls H5Tdecode, whose symbol name also differs between versions. */
hid_t glue_decode_type(const void *buffer, size_t size);

/* Returns the size of the tools library's h5tool_format_t, or 0 if it is unknown. */
size_t glue_format_size(void);

/* Wrappers for MPI, whose handles are implementation-specific macros. Each function returns -1 on failure.
 * glue_mpi_get_world returns whether MPI is initialised. glue_mpi_probe returns the next message's length. */
int glue_mpi_get_world(int *rank, int *rank_count);
int glue_mpi_send(int rank, const void *message, int length);
int glue_mpi_probe(int *rank);
int glue_mpi_receive(int rank, void *message, int length);
int glue_mpi_finalize(void);

/* Calls body(data) with libhdf5's automatic printing of the error stack disabled. */
void glue_quietly(void (*body)(void *), void *data);

#endif
