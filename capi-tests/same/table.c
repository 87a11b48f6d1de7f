/* Tests trav_table_t and its functions. */
#include "../check.h"

void run_test(void)
{
    hid_t file = create_sample_file("sample.h5", DEFAULT);
    trav_table_t *table;
    char added_path[] = "/added";

    trav_table_init(file, &table);
    CHECK(table->fid == file && table->nobjs == 0 && table->size == 0 && !table->objs);
#if H5TRAV_ABI == 2
    CHECK(table->obj_token_size == 8 && !table->priv_data);
#endif
    CHECK(h5trav_getindext("/a", table) == -1);
    CHECK_OK(h5trav_gettable(file, table));
    CHECK(table->nobjs == 6 && table->size == 8);
    const trav_obj_t *dataset = &table->objs[2];
    CHECK(STRINGS_EQUAL(dataset->name, "/a/d") && dataset->type == H5TRAV_TYPE_DATASET);
    CHECK(dataset->nlinks == 1 && dataset->sizelinks == 1 && STRINGS_EQUAL(dataset->links[0].new_name, "/b"));
    CHECK(table->objs[3].type == H5TRAV_TYPE_LINK && IS_TOKEN_UNDEFINED(table->objs[3].obj_token));
    CHECK(h5trav_getindext("/a/d", table) == 2 && h5trav_getindext("b", table) == 2);
    CHECK(h5trav_getindext("/a/up", table) == 0 && h5trav_getindext("/nothing", table) == -1);

    trav_table_addflags((unsigned[]){1, 0}, added_path, H5TRAV_TYPE_UDLINK, table);
    const trav_obj_t *row = &table->objs[6];
    CHECK(row->flags[0] == 1 && row->flags[1] == 0 && !row->is_same_trgobj && row->nlinks == 0);
    CHECK(row->name != added_path && row->type == H5TRAV_TYPE_UDLINK &&
          h5trav_getindext("added", table) == 6);
    trav_table_free(table);

    trav_table_init(H5I_INVALID_HID, &table);
#if H5TRAV_ABI == 2
    CHECK(table->obj_token_size == sizeof(H5O_token_t));
#endif
    trav_table_free(table);
    trav_table_addflags((unsigned[]){1, 1}, added_path, H5TRAV_TYPE_GROUP, NULL);
    CHECK(h5trav_getindext("/a", NULL) == -1);
    trav_table_free(NULL);
    CHECK_OK(H5Fclose(file));
}
