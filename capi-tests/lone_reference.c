/* Calls only functions that libh5trav replaces, so the linker drops upstream's tools library. */
#include <h5trav_tools.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    h5tools_str_t text = {0};
    H5R_ref_t reference;
    hid_t file = H5Fopen(argv[argc - 1], H5F_ACC_RDONLY, H5P_DEFAULT);
    if (h5tools_getenv_update_hyperslab_bufsize() < 0 ||
        H5Rcreate_object(file, "/", H5P_DEFAULT, &reference) < 0)
        return 1;
    h5tools_str_sprint_reference(&text, &reference);
    h5tools_str_sprint_reference(&text, &reference);
    puts(text.s);
    free(text.s);
    return H5Rdestroy(&reference) < 0 || H5Fclose(file) < 0;
}
