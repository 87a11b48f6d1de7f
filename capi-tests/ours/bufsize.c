/* Tests the buffer sizes that result from the environment variable H5TOOLS_BUFSIZE. */
#include "../check.h"

extern hsize_t H5TOOLS_BUFSIZE, H5TOOLS_MALLOCSIZE;

static void check_buffer_sizes(const char *value, hsize_t expected_bufsize_mib,
                               hsize_t expected_mallocsize_mib)
{
    H5TOOLS_BUFSIZE = 32 << 20;
    H5TOOLS_MALLOCSIZE = 256 << 20;
    CHECK_OK(value ? setenv("H5TOOLS_BUFSIZE", value, 1) : unsetenv("H5TOOLS_BUFSIZE"));
    CHECK(h5tools_getenv_update_hyperslab_bufsize() == 1);
    CHECK(H5TOOLS_BUFSIZE == expected_bufsize_mib << 20 && H5TOOLS_MALLOCSIZE == expected_mallocsize_mib
                                                                                     << 20);
}

void run_test(void)
{
    check_buffer_sizes(NULL, 32, 256);
    check_buffer_sizes("", 32, 256);
    check_buffer_sizes("8", 8, 256);
    check_buffer_sizes("536870912", 512, 512);
    check_buffer_sizes("1G", 1024, 1024);
    check_buffer_sizes("1 GiB", 1024, 1024);
    check_buffer_sizes("64mb", 64, 256);
}
