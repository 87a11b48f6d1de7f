/* Uses symlink_trav_t as h5ls does: allocated on the stack, released with free(), and then reused. */
#include "../check.h"

void run_test(void)
{
    symlink_trav_t list = {0};
    char path[32];

    for (int iteration = 0; iteration < 3; iteration++) {
        for (int n = 0; n < 1000; n++) {
            snprintf(path, sizeof path, "/%d/%d", iteration, n);
            CHECK_OK(symlink_visit_add(&list, H5L_TYPE_SOFT, "ignored.h5", path));
            CHECK(symlink_is_visited(&list, H5L_TYPE_SOFT, NULL, path));
        }
        CHECK_OK(symlink_visit_add(&list, H5L_TYPE_EXTERNAL, "a.h5", "/x"));
        CHECK(list.nused == 1001 && list.nalloc == 1024 && !list.objs[0].file &&
              STRINGS_EQUAL(list.objs[1000].file, "a.h5"));
        CHECK(symlink_is_visited(&list, H5L_TYPE_EXTERNAL, "a.h5", "/x"));
        CHECK(!symlink_is_visited(&list, H5L_TYPE_EXTERNAL, "a.h5", "/y"));
        CHECK(!symlink_is_visited(&list, H5L_TYPE_SOFT, NULL, "/x"));
        CHECK(symlink_is_visited(&list, H5L_TYPE_SOFT, NULL, "/0/5") == (iteration == 0));

        list.objs[list.nused++] = (symlink_trav_path_t){H5L_TYPE_SOFT, NULL, strdup("/by/hand")};
        CHECK(symlink_is_visited(&list, H5L_TYPE_SOFT, NULL, "/by/hand"));
        free_symlink_list(&list);
    }
}
