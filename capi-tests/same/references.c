/* Compares the printed names of references with the names that libhdf5 returns. */
#include "../check.h"

enum { DATASET_COUNT = 40 };

static void check_and_close_string(h5tools_str_t *printed, const char *expected)
{
    CHECK(STRINGS_EQUAL(printed->s, expected) && printed->len == strlen(expected));
    h5tools_str_close(printed);
}

static void check_revised_reference(H5R_ref_t *reference, const char *file_name, const char *attribute_suffix)
{
    char name[2048] = "", expected[2200];
    h5tools_str_t printed = {0};
    h5tools_str_sprint_reference(&printed, reference);
    CHECK_OK(H5Rget_obj_name(reference, DEFAULT, name, sizeof name));
    snprintf(expected, sizeof expected, " \"%s%s%s\"", file_name, name, attribute_suffix);
    check_and_close_string(&printed, expected);
    CHECK_OK(H5Rdestroy(reference));
}

static void check_references_to_dataset(hid_t file, const char *path)
{
    hid_t region = H5Screate_simple(1, (hsize_t[]){4}, NULL);
    H5R_ref_t reference;
    CHECK_OK(H5Rcreate_object(file, path, DEFAULT, &reference));
    check_revised_reference(&reference, "names.h5", "");
    CHECK_OK(H5Rcreate_region(file, path, region, DEFAULT, &reference));
    check_revised_reference(&reference, "names.h5", "");
    CHECK_OK(H5Rcreate_attr(file, path, "%n", DEFAULT, &reference));
    check_revised_reference(&reference, "names.h5", "/%n");
    CHECK_OK(H5Sclose(region));

    hobj_ref_t old_reference;
    char name[1024], expected[1100];
    h5tools_str_t printed = {0};
    CHECK_OK(H5Rcreate(&old_reference, file, path, H5R_OBJECT, H5I_INVALID_HID));
    CHECK_OK(H5Rget_name(file, H5R_OBJECT, &old_reference, name, sizeof name));
    snprintf(expected, sizeof expected, " \"%s\"", name);
    h5tools_str_sprint_old_reference(&printed, file, H5R_OBJECT, &old_reference);
    check_and_close_string(&printed, expected);
}

static void write_references(hid_t file, const char *name, hid_t datatype, const void *reference)
{
    add_dataset(file, name, datatype);
    hid_t dataset = H5Dopen2(file, name, DEFAULT);
    CHECK_OK(H5Dwrite(dataset, datatype, H5S_ALL, H5S_ALL, DEFAULT, reference));
    CHECK_OK(H5Dclose(dataset));
}

static void read_references(hid_t file, const char *name, hid_t datatype, void *reference)
{
    hid_t dataset = H5Dopen2(file, name, DEFAULT);
    CHECK_OK(H5Dread(dataset, datatype, H5S_ALL, H5S_ALL, DEFAULT, reference));
    CHECK_OK(H5Dclose(dataset));
}

/* Writes references to the root group, to an anonymous group, and to two objects in another file. */
static void write_stored_references(hid_t file)
{
    hid_t other_file = create_sample_file("other.h5", DEFAULT),
          anonymous_group = H5Gcreate_anon(file, DEFAULT, DEFAULT);
    hid_t region = H5Screate_simple(1, (hsize_t[]){4}, NULL);
    H5R_ref_t stored[4];
    hdset_reg_ref_t regions[4] = {0};
    CHECK_OK(H5Oincr_refcount(anonymous_group));
    CHECK_OK(H5Rcreate_object(file, "/", DEFAULT, &stored[0]));
    CHECK_OK(H5Rcreate_object(anonymous_group, ".", DEFAULT, &stored[1]));
    CHECK_OK(H5Rcreate_object(other_file, "/b", DEFAULT, &stored[2]));
    CHECK_OK(H5Rcreate_object(other_file, "/type", DEFAULT, &stored[3]));
    write_references(file, "stored", H5T_STD_REF, stored);
    CHECK_OK(H5Rcreate(&regions[0], file, "/stored", H5R_DATASET_REGION, region));
    write_references(file, "regions", H5T_STD_REF_DSETREG, regions);
    for (int n = 0; n < 4; n++)
        CHECK_OK(H5Rdestroy(&stored[n]));
    CHECK_OK(H5Sclose(region) | H5Gclose(anonymous_group) | H5Fclose(other_file));
}

static void check_stored_references(hid_t file)
{
    H5R_ref_t stored[4];
    hdset_reg_ref_t regions[4];
    h5tools_str_t printed = {0};
    read_references(file, "stored", H5T_STD_REF, stored);
    for (int n = 0; n < 4; n++)
        check_revised_reference(&stored[n], n < 2 ? "names.h5" : "other.h5", "");
    read_references(file, "regions", H5T_STD_REF_DSETREG, regions);
    h5tools_str_sprint_old_reference(&printed, file, H5R_DATASET_REGION, &regions[0]);
    check_and_close_string(&printed, " \"/stored\"");
    h5tools_str_sprint_old_reference(&printed, file, H5R_DATASET_REGION, &regions[1]);
    check_and_close_string(&printed, " \"\"");
}

void run_test(void)
{
    /* In the latest format, the links of a large group are stored in the order of their name hashes. */
    hid_t fapl = create_latest_format_fapl(), file = create_file("names.h5", fapl);
    char path[16], alias[16], long_name[1500] = "";
    add_datasets(file, DATASET_COUNT);
    for (int n = 0; n < 3 * DATASET_COUNT; n++) {
        snprintf(path, sizeof path, "d%07d", n % DATASET_COUNT);
        snprintf(alias, sizeof alias, "%%s\xff%d", n);
        add_hard_link(file, alias, path);
    }
    add_dataset(file, memset(long_name, 'x', sizeof long_name - 1), H5T_NATIVE_INT);
    write_stored_references(file);

    add_dataset(file, "before", H5T_NATIVE_INT);
    check_references_to_dataset(file, "before");
    CHECK_OK(H5Lmove(file, "before", file, "after", DEFAULT, DEFAULT));
    check_references_to_dataset(file, "after");
    CHECK_OK(H5Fclose(file) | H5Pclose(fapl));

    for (int iteration = 0; iteration < 2; iteration++) {
        file = H5Fopen("names.h5", H5F_ACC_RDONLY, DEFAULT);
        for (int n = 0; n < DATASET_COUNT; n++) {
            snprintf(path, sizeof path, "d%07d", n);
            check_references_to_dataset(file, path);
        }
        check_references_to_dataset(file, long_name);
        check_references_to_dataset(file, iteration ? "later" : "after");
        check_stored_references(file);
        CHECK_OK(H5Fclose(file));

        file = H5Fopen("names.h5", H5F_ACC_RDWR, DEFAULT);
        CHECK_OK(H5Lmove(file, iteration ? "later" : "after", file, iteration ? "last" : "later", DEFAULT,
                         DEFAULT));
        CHECK_OK(H5Fclose(file));
    }
}
