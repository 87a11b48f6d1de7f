/* Tests trav_info_t and its functions. */
#include "../check.h"

static bool has_token_of(const trav_path_t *row, hid_t file, const char *path)
{
    H5O_info2_t object_info;
    CHECK_OK(H5Oget_info_by_name3(file, path, &object_info, H5O_INFO_BASIC, DEFAULT));
    return row->fileno == object_info.fileno &&
           memcmp(&row->obj_token, &object_info.token, sizeof object_info.token) == 0;
}

static void check_sample_info(const trav_info_t *info, hid_t file)
{
    CHECK(info->nused == 8 && info->nalloc == 8 && info->fid == file);
    CHECK(info->paths[0].type == H5TRAV_TYPE_GROUP && info->paths[7].type == H5TRAV_TYPE_NAMED_DATATYPE);
    CHECK(STRINGS_EQUAL(info->paths[4].path, "/b") && has_token_of(&info->paths[4], file, "/a/d"));
    CHECK(info->paths[5].type == H5TRAV_TYPE_UDLINK && info->paths[6].type == H5TRAV_TYPE_LINK);
    CHECK(info->paths[6].fileno == 0 && IS_TOKEN_UNDEFINED(info->paths[6].obj_token));
    CHECK(h5trav_getindex(info, "/a/d") == 2 && h5trav_getindex(info, "a/d") == 2);
    CHECK(h5trav_getindex(info, "") == 0 && h5trav_getindex(info, "/d") == -1);
}

/* The caller owns the list, and may modify it between lookups. */
static void check_direct_modification(trav_info_t *info)
{
    trav_path_t swapped = info->paths[1];
    info->paths[1] = info->paths[2];
    info->paths[2] = swapped;
    CHECK(h5trav_getindex(info, "/a/d") == 1);

    while (info->nused > 0)
        free(info->paths[--info->nused].path);
    for (int n = 0; n < 8; n++)
        trav_info_add(info, n < 7 ? "/again" : "/type", H5TRAV_TYPE_GROUP);
    CHECK(h5trav_getindex(info, "again") == 0 && h5trav_getindex(info, "/a") == -1);
}

/* Makes several changes between two lookups. With a large `row_count`, the list has a lookup index. */
static void check_append_and_swap(hid_t file, size_t row_count)
{
    trav_info_t *info;
    char path[32];
    trav_info_init("sample.h5", file, &info);
    for (size_t n = 0; n < row_count; n++) {
        snprintf(path, sizeof path, "/%zu", n);
        trav_info_add(info, path, H5TRAV_TYPE_GROUP);
    }
    CHECK(h5trav_getindex(info, "/0") == 0);
    trav_info_add(info, "/new", H5TRAV_TYPE_GROUP);
    trav_path_t first = info->paths[0];
    info->paths[0] = info->paths[row_count];
    info->paths[row_count] = first;
    CHECK(h5trav_getindex(info, "/new") == 0 && h5trav_getindex(info, "/0") == (ssize_t)row_count);
    trav_info_free(info);
}

/* Two lists with the same `opts` need not be h5diff's, and the caller may release one with free(). */
static void check_direct_free(hid_t file)
{
    trav_info_t *lists[2];
    for (int n = 0; n < 2; n++)
        trav_info_init("sample.h5", file, &lists[n]);
    for (int n = 0; n < 2; n++) {
        trav_info_t *info = lists[n];
        info->opts = lists;
        CHECK_OK(h5trav_visit(file, "/", true, true, trav_info_visit_obj, trav_info_visit_lnk, info,
                              H5O_INFO_BASIC));
        check_sample_info(info, file);
        while (info->nused > 0)
            free(info->paths[--info->nused].path);
        free(info->paths);
        free(info);
    }
}

void run_test(void)
{
    hid_t file = create_sample_file("sample.h5", DEFAULT);
    const char *name = "sample.h5";
    trav_info_t *info;

    trav_info_init(name, file, &info);
    CHECK(info->fname == name && info->nused == 0 && !info->paths && !info->symlink_visited.objs);
    CHECK_OK(h5trav_getinfo(file, info));
    check_sample_info(info, file);
    check_direct_modification(info);
    trav_info_free(info);

    trav_info_init(name, file, &info);
    CHECK_OK(
        h5trav_visit(file, "/", true, true, trav_info_visit_obj, trav_info_visit_lnk, info, H5O_INFO_BASIC));
    check_sample_info(info, file);
    trav_info_add(info, "/soft/d", H5TRAV_TYPE_DATASET);
    CHECK(h5trav_getindex(info, "soft/d") == 8 && IS_TOKEN_UNDEFINED(info->paths[8].obj_token));
    trav_fileinfo_add(info, file);
    CHECK(has_token_of(&info->paths[8], file, "/a/d"));
    trav_info_add(info, ".", H5TRAV_TYPE_GROUP);
    trav_fileinfo_add(info, file);
    CHECK(has_token_of(&info->paths[9], file, "/"));
    CHECK_OK(symlink_visit_add(&info->symlink_visited, H5L_TYPE_EXTERNAL, "freed.h5", "/with/the/list"));
    trav_info_free(info);

    check_append_and_swap(file, 2);
    check_append_and_swap(file, 200);
    check_direct_free(file);
    trav_info_add(NULL, "/ignored", H5TRAV_TYPE_GROUP);
    trav_info_free(NULL);
    CHECK_OK(H5Fclose(file));
}
