/* The read-ahead threads block signals and use little address space, and a forked child completes the
 * traversal without them. */
#define _GNU_SOURCE
#include "check.h"

#include <dirent.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DATASET_COUNT = 600 };
static pid_t child = -1;
static unsigned long long vm_size_before_kib;

/* Simulates slow storage. */
ssize_t pread64(int descriptor, void *buffer, size_t size, off_t offset)
{
    usleep(200);
    return syscall(SYS_pread64, descriptor, buffer, size, offset);
}
ssize_t pread(int, void *, size_t, off_t) __attribute__((alias("pread64")));

/* Returns the field of /proc/self/task/`thread_id`/status that matches `format`. ".." selects the process. */
static unsigned long long read_status_field(const char *thread_id, const char *format)
{
    char line[300];
    unsigned long long value = 0;
    snprintf(line, sizeof line, "/proc/self/task/%s/status", thread_id);
    FILE *status_file = fopen(line, "r");
    CHECK(status_file);
    while (fgets(line, sizeof line, status_file) && sscanf(line, format, &value) != 1)
        ;
    fclose(status_file);
    return value;
}

static void check_threads(void)
{
    int worker_count = 0;
    DIR *task_directory = opendir("/proc/self/task");
    CHECK(task_directory);
    for (const struct dirent *entry; (entry = readdir(task_directory));)
        if (atoi(entry->d_name) > 0 && atoi(entry->d_name) != getpid()) {
            CHECK(read_status_field(entry->d_name, "SigBlk: %llx") >> (SIGINT - 1) & 1);
            worker_count++;
        }
    closedir(task_directory);
    CHECK(worker_count > 0 && read_status_field("..", "VmSize: %llu") < vm_size_before_kib + 32 * 1024);
}

OBJECT_CALLBACK(fork_during_traversal)
{
    if (++*(int *)udata == DATASET_COUNT / 3) {
        check_threads();
        child = fork();
    }
    return 0;
}

void run_test(void)
{
    hid_t file = create_file("slow.h5", DEFAULT);
    add_datasets(file, DATASET_COUNT);
    CHECK_OK(H5Fclose(file));

    int object_count = 0, status;
    file = H5Fopen("slow.h5", H5F_ACC_RDONLY, DEFAULT);
    vm_size_before_kib = read_status_field("..", "VmSize: %llu");
    CHECK_OK(h5trav_visit(file, "/", true, true, fork_during_traversal, NULL, &object_count, H5O_INFO_BASIC));
    CHECK(object_count == DATASET_COUNT + 1);
    if (child == 0)
        _exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK_OK(H5Fclose(file));
}
