/* Tests files with addresses of 4, 8 and 16 bytes. libhdf5 prints any error, and stderr must stay empty. */
#include "../check.h"

void run_test(void)
{
    CHECK_OK(H5Eset_auto2(H5E_DEFAULT, (H5E_auto2_t)H5Eprint2, stderr));
    /* In the earliest format, libhdf5 writes invalid symbol tables for non-default address sizes. */
    hid_t fapl = H5Pcreate(H5P_FILE_ACCESS);
    CHECK_OK(H5Pset_libver_bounds(fapl, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST));
    for (size_t address_size = 4; address_size <= 16; address_size *= 2) {
        hid_t fcpl = H5Pcreate(H5P_FILE_CREATE);
        CHECK_OK(H5Pset_sizes(fcpl, address_size, 8));
        hid_t file = H5Fcreate("sized.h5", H5F_ACC_TRUNC, fcpl, fapl);
        trav_table_t *table;
        trav_info_t *info;
        add_datasets(file, 200);
        add_hard_link(file, "e", "d0000003");
        trav_table_init(file, &table);
        trav_info_init("sized.h5", file, &info);
        CHECK_OK(h5trav_gettable(file, table) | h5trav_getinfo(file, info) | h5trav_print(file));
        CHECK(table->nobjs == 201 && table->objs[4].nlinks == 1 && info->nused == 202);
        CHECK(table->objs[200].type == H5TRAV_TYPE_DATASET);
        trav_table_free(table);
        trav_info_free(info);
        CHECK_OK(H5Fclose(file) | H5Pclose(fcpl));
    }
    CHECK_OK(H5Pclose(fapl));
}
