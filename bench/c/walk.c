/* h5trav-walk: calls one function of the C API on a file, and prints the entry count.
 * The A/B runner times it. */
#include <h5trav.h>
#include <stdio.h>
#include <string.h>

static herr_t count_object(const char *path, const H5O_info2_t *oinfo,
#if H5TRAV_ABI == 2
                           bool already_visited, const trav_seen_t *seen,
#else
                           const char *seen,
#endif
                           void *entry_count)
{
#if H5TRAV_ABI == 2
    (void)already_visited;
#endif
    (void)path, (void)oinfo, (void)seen;
    ++*(size_t *)entry_count;
    return 0;
}

int main(int argc, char **argv)
{
    hid_t file = argc == 3 ? H5Fopen(argv[2], H5F_ACC_RDONLY, H5P_DEFAULT) : H5I_INVALID_HID;
    size_t entry_count = 0;
    int status = -1;

    if (file < 0) {
        fputs("usage: h5trav-walk visit|gettable|getinfo FILE\n", stderr);
        return 2;
    }
    if (strcmp(argv[1], "visit") == 0) {
        status = h5trav_visit(file, "/", true, true, count_object, NULL, &entry_count, H5O_INFO_BASIC);
    } else if (strcmp(argv[1], "gettable") == 0) {
        trav_table_t *table;
        trav_table_init(file, &table);
        status = h5trav_gettable(file, table);
        entry_count = table->nobjs;
        trav_table_free(table);
    } else if (strcmp(argv[1], "getinfo") == 0) {
        trav_info_t *info;
        trav_info_init(argv[2], file, &info);
        status = h5trav_getinfo(file, info);
        entry_count = info->nused;
        trav_info_free(info);
    }
    printf("%zu\n", entry_count);
    return H5Fclose(file) < 0 || status < 0;
}
