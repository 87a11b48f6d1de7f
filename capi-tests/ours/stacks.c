/* The error stack entries of a failed traversal have the file name "h5trav-rs", and libhdf5's default stack
 * gets no entries from H5Lvisit. */
#include "../check.h"

extern int enable_error_stack;
extern hid_t H5tools_ERR_STACK_g;

static herr_t check_entry_file_name(UNUSED unsigned n, const H5E_error2_t *entry, UNUSED void *data)
{
    return strcmp(entry->file_name, "h5trav-rs") == 0 ? 0 : -1;
}

LINK_CALLBACK(fail_on_link)
{
    return -1;
}

void run_test(void)
{
    hid_t file = create_sample_file("sample.h5", DEFAULT);
    h5tools_init();
    enable_error_stack = 1;
    CHECK(h5trav_visit(file, "/", true, true, NULL, fail_on_link, NULL, H5O_INFO_BASIC) == -1);
    CHECK(H5Eget_num(H5E_DEFAULT) == 0 && H5Eget_num(H5tools_ERR_STACK_g) == 2);
    CHECK_OK(H5Ewalk2(H5tools_ERR_STACK_g, H5E_WALK_UPWARD, check_entry_file_name, NULL));
    CHECK_OK(H5Eclear2(H5tools_ERR_STACK_g));
    CHECK_OK(H5Fclose(file));
}
