/* Prints the tools' error stack after failed traversals. run.sh compares the output of both builds. */
#include "../check.h"

extern int enable_error_stack;
extern hid_t H5tools_ERR_STACK_g;

static herr_t print_entry(UNUSED unsigned n, const H5E_error2_t *entry, UNUSED void *data)
{
    return printf("%s: %s\n", entry->func_name, entry->desc) < 0 ? -1 : 0;
}

static void check_error_stack(int status, ssize_t expected_entry_count)
{
    CHECK(status == -1 && H5Eget_num(H5tools_ERR_STACK_g) == expected_entry_count);
    CHECK_OK(H5Ewalk2(H5tools_ERR_STACK_g, H5E_WALK_UPWARD, print_entry, NULL));
    CHECK_OK(H5Eclear2(H5tools_ERR_STACK_g));
}

LINK_CALLBACK(fail_on_link)
{
    return -1;
}

void run_test(void)
{
    hid_t file = create_sample_file("sample.h5", DEFAULT);
    trav_table_t *table;
    trav_info_t *info;
    find_objs_t object_tables;
    table_t *groups, *datasets, *datatypes;

    h5tools_init();
    trav_table_init(file, &table);
    trav_info_init("sample.h5", file, &info);
    check_error_stack(h5trav_print(H5I_INVALID_HID), 0);

    enable_error_stack = 1;
    check_error_stack(h5trav_visit(file, "/missing", true, true, NULL, NULL, NULL, H5O_INFO_BASIC), 2);
    check_error_stack(h5trav_visit(file, "/", true, true, NULL, fail_on_link, NULL, H5O_INFO_BASIC), 2);
    check_error_stack(h5trav_visit(file, "/", true, false, NULL, fail_on_link, NULL, H5O_INFO_BASIC), 2);
    h5trav_set_index(H5_INDEX_N, H5_ITER_INC);
    check_error_stack(h5trav_print(file), 2);
    check_error_stack(h5trav_gettable(file, table), 2);
    check_error_stack(h5trav_getinfo(file, info), 2);
    check_error_stack(init_objs(file, &object_tables, &groups, &datasets, &datatypes), 3);
    CHECK(!object_tables.group_table && !object_tables.dset_table && !object_tables.type_table);

    trav_table_free(table);
    trav_info_free(info);
    CHECK_OK(H5Fclose(file));
}
