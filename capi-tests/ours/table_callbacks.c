/* Tests trav_table_visit_obj and trav_table_visit_lnk, which upstream does not export. */
#include "../check.h"

OBJECT_CALLBACK(add_and_find_object)
{
#if H5TRAV_ABI == 2
    CHECK_OK(trav_table_visit_obj(path, oinfo, already_visited, seen, udata));
#else
    CHECK_OK(trav_table_visit_obj(path, oinfo, first_seen, udata));
#endif
    const trav_table_t *table = udata;
    int row_index = h5trav_getindext(path, table);
    const char *first_path = FIRST_SEEN_PATH;
    CHECK(row_index >= 0 && STRINGS_EQUAL(table->objs[row_index].name, first_path ? first_path : path));
    return 0;
}

void run_test(void)
{
    hid_t file = create_sample_file("sample.h5", DEFAULT);
    trav_table_t *table;
    trav_table_init(file, &table);
    CHECK_OK(h5trav_visit(file, "/", true, true, add_and_find_object, trav_table_visit_lnk, table,
                          H5O_INFO_BASIC));
    CHECK(table->nobjs == 6 && table->objs[0].nlinks == 1 &&
          STRINGS_EQUAL(table->objs[2].links[0].new_name, "/b"));
    CHECK(STRINGS_EQUAL(table->objs[4].name, "/soft") && table->objs[4].type == H5TRAV_TYPE_LINK);
    trav_table_free(table);
    CHECK_OK(H5Fclose(file));
}
