/* A traversal that takes three seconds, for tests/progress.sh. It prints the names of the objects from index
 * PRINT_FROM on. */
#include "check.h"

#include <unistd.h>

OBJECT_CALLBACK(print_and_sleep)
{
    int *objects_to_skip = udata;
    if ((*objects_to_skip)-- <= 0)
        puts(strrchr(path, '/') + 1);
    return usleep(30000);
}

void run_test(void)
{
    const char *print_from = getenv("PRINT_FROM");
    int objects_to_skip = print_from ? atoi(print_from) : 1000;
    hid_t file = create_file("slow.h5", DEFAULT);
    hid_t group = create_group(file, "a name that is too long for the line to show all of it \x1b[2J\n");
    add_datasets(group, 110);
    CHECK_OK(h5trav_visit(file, "/", true, true, print_and_sleep, NULL, &objects_to_skip, H5O_INFO_BASIC));
    CHECK_OK(H5Gclose(group) | H5Fclose(file));
}
