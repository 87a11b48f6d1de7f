/* A NULL argument makes a function return its error value, or exit with status 1 if it has none. */
#include "../check.h"

static trav_info_t *info;
static trav_table_t *table;
static int case_index;

static void call_function_without_error_value(void)
{
    h5tools_str_t text = {0};
    switch (case_index) {
    case 0:
        trav_info_init("name", H5I_INVALID_HID, NULL);
        break;
    case 1:
        trav_info_add(info, NULL, H5TRAV_TYPE_GROUP);
        break;
    case 2:
        trav_fileinfo_add(NULL, H5I_INVALID_HID);
        break;
    case 3:
        trav_table_init(H5I_INVALID_HID, NULL);
        break;
    case 4:
        trav_table_addflags(NULL, (char[]){"/a"}, H5TRAV_TYPE_GROUP, table);
        break;
    case 5:
        trav_table_addflags((unsigned[]){1, 1}, NULL, H5TRAV_TYPE_GROUP, table);
        break;
    case 6:
        h5tools_str_sprint_reference(&text, NULL);
        break;
    default:
        h5tools_str_sprint_old_reference(NULL, H5I_INVALID_HID, H5R_OBJECT, NULL);
    }
}

void run_test(void)
{
    trav_info_init(NULL, H5I_INVALID_HID, &info);
    CHECK(!info->opts);
    trav_table_init(H5I_INVALID_HID, &table);
    for (case_index = 0; case_index < 8; case_index++)
        CHECK(run_in_child_process(call_function_without_error_value) == 1);

    hid_t file = create_sample_file("sample.h5", DEFAULT);
    H5O_info2_t object_info = {0};
    H5L_info2_t link_info = {0};
    symlink_trav_t list = {0};
    CHECK(h5trav_visit(file, NULL, true, true, NULL, NULL, NULL, H5O_INFO_BASIC) == -1);
    CHECK(h5trav_getinfo(file, NULL) == -1 && h5trav_gettable(file, NULL) == -1);
    CHECK(h5trav_getindex(NULL, "/") == -1 && h5trav_getindex(info, NULL) == -1 &&
          h5trav_getindext(NULL, table) == -1);
    CHECK(trav_info_visit_obj(NULL, &object_info, NOT_SEEN_ARGUMENTS, info) == -1 &&
          trav_info_visit_obj("/", NULL, NOT_SEEN_ARGUMENTS, info) == -1);
    CHECK(trav_info_visit_obj("/", &object_info, NOT_SEEN_ARGUMENTS, NULL) == -1 &&
          trav_info_visit_lnk("/", &link_info, NULL) == -1);
    CHECK(trav_table_visit_obj("/", &object_info, NOT_SEEN_ARGUMENTS, NULL) == -1 &&
          trav_table_visit_lnk(NULL, &link_info, table) == -1);
    CHECK(symlink_visit_add(NULL, H5L_TYPE_SOFT, NULL, "/") == -1 &&
          symlink_visit_add(&list, H5L_TYPE_EXTERNAL, NULL, "/") == -1);
    CHECK(!symlink_is_visited(NULL, H5L_TYPE_SOFT, NULL, "/") &&
          !symlink_is_visited(&list, H5L_TYPE_SOFT, NULL, NULL));
    CHECK(init_objs(file, NULL, NULL, NULL, NULL) == -1 && !search_obj(NULL, &object_info.token));
    free_table(NULL);
    trav_fileinfo_add(info, file);
    CHECK(info->nused == 0 && table->nobjs == 0 && list.nused == 0);
    trav_info_free(info);
    trav_table_free(table);
    CHECK_OK(H5Fclose(file));
}
