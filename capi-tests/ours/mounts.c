/* Two identically built files have equal object tokens. When one is mounted on the other, their objects must
 * remain distinct. */
#include "../check.h"

static hid_t create_mount_test_file(const char *name)
{
    hid_t file = create_file(name, DEFAULT);
    add_dataset(file, "d", H5T_NATIVE_INT);
    add_hard_link(file, "e", "d");
    add_group(file, "m");
    add_hard_link(file, "n", "m");
    return file;
}

void run_test(void)
{
    hid_t parent = create_mount_test_file("parent.h5"), child = create_mount_test_file("child.h5");
    trav_table_t *table;
    CHECK_OK(H5Fmount(parent, "/m", child, DEFAULT));
    CHECK(STRINGS_EQUAL(trace_traversal(parent, "/"), "/;/d;/e=/d;/m;/m/d;/m/e=/m/d;/m/m;/m/n=/m/m;/n=/m;"));

    trav_table_init(parent, &table);
    CHECK_OK(h5trav_gettable(parent, table));
    CHECK(table->nobjs == 5 && h5trav_getindext("/e", table) == 1 && h5trav_getindext("/n", table) == 2);
    CHECK(h5trav_getindext("/m/e", table) == 3 && h5trav_getindext("/m/n", table) == 4);
    trav_table_free(table);
    CHECK_OK(H5Funmount(parent, "/m") | H5Fclose(child) | H5Fclose(parent));
}
