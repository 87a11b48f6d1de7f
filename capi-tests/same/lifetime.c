/* Calls the library after H5close, and from an atexit handler. */
#include "../check.h"

#include <unistd.h>

static void check_reference_name(const char *file_name, const char *expected)
{
    hid_t file = H5Fopen(file_name, H5F_ACC_RDONLY, DEFAULT);
    hobj_ref_t reference;
    h5tools_str_t printed = {0};
    CHECK_OK(H5Rcreate(&reference, file, file_name, H5R_OBJECT, H5I_INVALID_HID));
    h5tools_str_sprint_old_reference(&printed, file, H5R_OBJECT, &reference);
    CHECK(STRINGS_EQUAL(printed.s, expected));
    h5tools_str_close(&printed);
    CHECK_OK(H5Fclose(file));
}

static void traverse_at_exit(void)
{
    hid_t file = H5Fopen("first", H5F_ACC_RDONLY, DEFAULT);
    CHECK(STRINGS_EQUAL(trace_traversal(file, "/"), "/;/first;"));
    CHECK_OK(H5Fclose(file));
    puts("traversed at exit");
}

void run_test(void)
{
    /* Each file has one dataset, which is named after the file and has the same address in both. */
    const char *names[] = {"first", "other"};
    for (int n = 0; n < 2; n++) {
        hid_t file = create_file(names[n], DEFAULT);
        add_dataset(file, names[n], H5T_NATIVE_INT);
        CHECK_OK(H5Fclose(file));
    }
    for (int iteration = 0; iteration < 2; iteration++) {
        CHECK_OK(H5close());
        check_reference_name("first", " \"/first\"");
        CHECK_OK(H5close());
        check_reference_name("other", " \"/other\"");
    }
    reset_property_list_baseline();
    CHECK(atexit(traverse_at_exit) == 0);
    traverse_at_exit();
}
