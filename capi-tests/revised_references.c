/* Used by tests/tools/test_revised_references.py, because h5py does not support H5T_STD_REF.
 *
 *   revised_references FILE TARGET   writes a file whose object references point to TARGET
 *   revised_references FILE          prints the target of each reference */
#include <hdf5.h>
#include <stdio.h>

enum { REFERENCE_COUNT = 4 };

struct row {
    int number;
    H5R_ref_t reference;
};

static hid_t create_row_type(void)
{
    hid_t type = H5Tcreate(H5T_COMPOUND, sizeof(struct row));
    H5Tinsert(type, "number", HOFFSET(struct row, number), H5T_NATIVE_INT);
    H5Tinsert(type, "to", HOFFSET(struct row, reference), H5T_STD_REF);
    return type;
}

static hid_t create_dataset(hid_t file, const char *name, hid_t type, hid_t dataspace, const void *values)
{
    hid_t dataset_id = H5Dcreate2(file, name, type, dataspace, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    return H5Dwrite(dataset_id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0 ? H5I_INVALID_HID
                                                                                 : dataset_id;
}

static int write_file(const char *name, const char *target)
{
    hid_t file = H5Fcreate(name, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT), type = create_row_type();
    hid_t dataspace = H5Screate_simple(1, (hsize_t[]){REFERENCE_COUNT}, NULL), region = H5Scopy(dataspace);
    H5R_ref_t references[REFERENCE_COUNT] = {0};
    struct row rows[REFERENCE_COUNT];
    /* This dataset is deleted below and leaves free space, so the objects of a copy have different
     * addresses. */
    H5Dclose(create_dataset(file, "hole", H5T_NATIVE_INT, dataspace, (int[REFERENCE_COUNT]){0}));
    hid_t owner = create_dataset(file, "p", H5T_NATIVE_INT, dataspace, (int[REFERENCE_COUNT]){1});
    create_dataset(file, "q", H5T_NATIVE_INT, dataspace, (int[REFERENCE_COUNT]){2});
    H5Ldelete(file, "hole", H5P_DEFAULT);
    H5Acreate2(owner, "unit", H5T_NATIVE_INT, dataspace, H5P_DEFAULT, H5P_DEFAULT);
    H5Sselect_hyperslab(region, H5S_SELECT_SET, (hsize_t[]){1}, NULL, (hsize_t[]){2}, NULL);
    H5Rcreate_object(file, target, H5P_DEFAULT, &references[0]);
    H5Rcreate_region(file, "q", region, H5P_DEFAULT, &references[1]);
    H5Rcreate_attr(file, "p", "unit", H5P_DEFAULT, &references[2]);
    for (int n = 0; n < REFERENCE_COUNT; n++)
        rows[n] = (struct row){n, references[n]};
    hid_t attribute = H5Acreate2(file, "rows", type, dataspace, H5P_DEFAULT, H5P_DEFAULT);
    return create_dataset(file, "flat", H5T_STD_REF, dataspace, references) < 0 ||
           create_dataset(file, "rows", type, dataspace, rows) < 0 || H5Awrite(attribute, type, rows) < 0;
}

static void print_reference(H5R_ref_t *reference)
{
    char object_path[64] = "null", detail[64] = "";
    H5R_type_t reference_type = H5Rget_type(reference);
    if (reference_type >= H5R_OBJECT2)
        H5Iget_name(H5Ropen_object(reference, H5P_DEFAULT, H5P_DEFAULT), object_path, sizeof object_path);
    if (reference_type == H5R_ATTR)
        H5Aget_name(H5Ropen_attr(reference, H5P_DEFAULT, H5P_DEFAULT), sizeof detail, detail);
    if (reference_type == H5R_DATASET_REGION2)
        sprintf(detail, "%d",
                (int)H5Sget_select_npoints(H5Ropen_region(reference, H5P_DEFAULT, H5P_DEFAULT)));
    printf("%s:%s ", object_path, detail);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        return write_file(argv[1], argv[2]);
    hid_t file = H5Fopen(argv[1], H5F_ACC_RDONLY, H5P_DEFAULT), type = create_row_type();
    H5R_ref_t references[REFERENCE_COUNT];
    struct row rows[2][REFERENCE_COUNT];
    if (H5Dread(H5Dopen2(file, "flat", H5P_DEFAULT), H5T_STD_REF, H5S_ALL, H5S_ALL, H5P_DEFAULT, references) <
            0 ||
        H5Dread(H5Dopen2(file, "rows", H5P_DEFAULT), type, H5S_ALL, H5S_ALL, H5P_DEFAULT, rows[0]) < 0 ||
        H5Aread(H5Aopen(file, "rows", H5P_DEFAULT), type, rows[1]) < 0)
        return 1;
    for (int n = 0; n < REFERENCE_COUNT; n++) {
        print_reference(&references[n]);
        print_reference(&rows[0][n].reference);
        print_reference(&rows[1][n].reference);
    }
    return 0;
}
