/* read FILE DATASET THREADS: reads DATASET with one H5Dread, on THREADS internal threads of HDF5 2.3. */
#include <hdf5.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 4 || H5TSset_internal_threads((unsigned)atoi(argv[3])) < 0)
        return 2;
    hid_t dataset = H5Dopen2(H5Fopen(argv[1], H5F_ACC_RDONLY, H5P_DEFAULT), argv[2], H5P_DEFAULT);
    hid_t datatype = H5Dget_type(dataset);
    hssize_t element_count = H5Sget_simple_extent_npoints(H5Dget_space(dataset));
    void *values = element_count > 0 ? malloc((size_t)element_count * H5Tget_size(datatype)) : NULL;
    int has_failed = !values || H5Dread(dataset, datatype, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0;
    free(values);
    return has_failed;
}
