/* Tests init_objs, search_obj and free_table. */
#include "../check.h"

static obj_t *search_by_path(table_t *table, const char *path)
{
    H5O_info2_t object_info;
    CHECK_OK(H5Oget_info_by_name3(table->fid, path, &object_info, H5O_INFO_BASIC, DEFAULT));
    return search_obj(table, &object_info.token);
}

void run_test(void)
{
    hid_t file = create_sample_file("sample.h5", DEFAULT), anonymous_type = H5Tcopy(H5T_NATIVE_DOUBLE);
    find_objs_t object_tables;
    table_t *groups, *datasets, *datatypes;

    CHECK_OK(H5Tcommit_anon(file, anonymous_type, DEFAULT, DEFAULT));
    add_dataset(file, "u1", anonymous_type);
    add_dataset(file, "u2", anonymous_type);
    add_dataset(file, "v", H5T_NATIVE_INT);
    CHECK_OK(H5Tclose(anonymous_type));

    CHECK_OK(init_objs(file, &object_tables, &groups, &datasets, &datatypes));
    CHECK(object_tables.fid == file && object_tables.group_table == groups &&
          object_tables.dset_table == datasets && object_tables.type_table == datatypes);
    CHECK(groups->nobjs == 2 && datasets->nobjs == 4 && datatypes->nobjs == 2);
    CHECK(search_by_path(groups, "/a/up") == &groups->objs[0] &&
          search_by_path(datasets, "/v") == &datasets->objs[3]);
    CHECK(STRINGS_EQUAL(search_by_path(datasets, "/b")->objname, "/a/d") && !search_by_path(groups, "/b"));
    /* The traversal reaches /a/d, which uses the committed datatype, before the link /type. */
    const obj_t *named_type = search_by_path(datatypes, "/type");
    CHECK(named_type == &datatypes->objs[0] && named_type->recorded && !named_type->displayed &&
          STRINGS_EQUAL(named_type->objname, "/type"));
    CHECK(!datatypes->objs[1].recorded && STRINGS_EQUAL(datatypes->objs[1].objname, "/u1"));

    /* The file is open for writing, so h5trav_print must not rely on the tables. run.sh compares the output
     * of both builds. */
    add_dataset(file, "w1", H5T_NATIVE_INT);
    add_group(file, "w2");
    CHECK_OK(h5trav_print(file));

    free_table(groups);
    free_table(datasets);
    free_table(datatypes);
    CHECK_OK(H5Fclose(file));
}
