/* Each traversal function skips an unreadable object, returns the other objects, and then fails. */
#include "../check.h"

static void write_damaged_file(void)
{
    hid_t file = create_sample_file("damaged.h5", DEFAULT);
    hobj_ref_t address;
    add_group(file, "c");
    CHECK_OK(H5Rcreate(&address, file, "c", H5R_OBJECT, H5I_INVALID_HID) | H5Fclose(file));

    FILE *stream = fopen("damaged.h5", "r+b");
    CHECK(stream && fseek(stream, (long)address, SEEK_SET) == 0 && fputc(0xff, stream) != EOF &&
          fclose(stream) == 0);
}

void run_test(void)
{
    trace_t trace = {""};
    trav_table_t *table;
    trav_info_t *info;
    find_objs_t object_tables;
    write_damaged_file();
    hid_t file = H5Fopen("damaged.h5", H5F_ACC_RDONLY, DEFAULT);

    CHECK(h5trav_visit(file, "/", true, true, trace_object, trace_link, &trace, H5O_INFO_BASIC) == -1);
    CHECK(STRINGS_EQUAL(trace.text, sample_trace) && h5trav_print(file) == -1);
    trav_table_init(file, &table);
    trav_info_init("damaged.h5", file, &info);
    CHECK(h5trav_gettable(file, table) == -1 && table->nobjs == 6);
    CHECK(h5trav_getinfo(file, info) == -1 && info->nused == 8);
    CHECK_OK(init_objs(file, &object_tables, &object_tables.group_table, &object_tables.dset_table,
                       &object_tables.type_table));
    CHECK(object_tables.group_table->nobjs == 2);

    free_table(object_tables.group_table);
    free_table(object_tables.dset_table);
    free_table(object_tables.type_table);
    trav_table_free(table);
    trav_info_free(info);
    CHECK_OK(H5Fclose(file));
}
