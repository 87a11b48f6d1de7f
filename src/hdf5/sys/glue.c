/* Code that must be written in C: weak symbol references, and uses of upstream's error macros. */
#define _GNU_SOURCE
#include "glue.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#define PRAGMA(text) _Pragma(#text)
#define WEAK(name) PRAGMA(weak name)
#define ADDRESS(name) &name,

#ifdef GLUE_WEAK
GLUE_LIBHDF5(WEAK)
/* H5E_BEGIN_TRY uses these too. */
#ifndef H5_NO_DEPRECATED_SYMBOLS
WEAK(H5Eget_auto1)
WEAK(H5Eset_auto1)
#endif
#endif

/* A C caller need not link the tools library. In the shim build, this code is part of that library. */
#ifndef GLUE_SHIM
GLUE_TOOLS(WEAK)
#endif

const struct glue_libhdf5 glue_libhdf5 = {GLUE_LIBHDF5(ADDRESS)};
const struct glue_tools glue_tools = {GLUE_TOOLS(ADDRESS)};

#ifdef GLUE_SHIM
/* cmake/overridden.h renames upstream's definitions with this prefix. */
#define DECLARE(name) __typeof__(name) h5trav_rs_upstream_##name;
#define ALIAS(name) h5trav_rs_upstream_##name,
GLUE_REPLACED(DECLARE)

const struct glue_replaced *glue_replaced(void)
{
    static const struct glue_replaced replaced = { GLUE_REPLACED(ALIAS) };
    return &replaced;
}

/* cmake/abi.c verifies this size at build time. */
size_t glue_format_size(void)
{
    size_t gap_size = H5_VERSION_GE(2, 0, 0) ? GLUE_FORMAT_GAP * sizeof(void *) : 0;
    return sizeof(struct glue_format_start) + gap_size + sizeof(struct glue_format_rest);
}
#else
static struct glue_replaced replaced;

/* A lookup through the tools library's own handle does not depend on the symbol search order. */
static void resolve_replaced_functions(void)
{
    Dl_info info;
    void *library = dladdr((void *)glue_tools.h5tools_getstatus, &info)
                        ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
#define LOOK_UP(name) replaced.name = library ? (__typeof__(name) *)dlsym(library, #name) : NULL;
    GLUE_REPLACED(LOOK_UP)
}

const struct glue_replaced *glue_replaced(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, resolve_replaced_functions);
    return &replaced;
}

/* Reads the size of the default format, h5tools_dataformat, from the tools library's symbol table. */
size_t glue_format_size(void)
{
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    void *format = dlsym(RTLD_DEFAULT, "h5tools_dataformat");
    return format && dladdr1(format, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol ? symbol->st_size : 0;
}
#endif

/* HDF5 1.14 exports the first symbol of each pair, and later versions the second. In a static libhdf5, they
 * are in the object files that H5Dread and H5Tencode pull in. */
herr_t read_chunk_1(hid_t, hid_t, const hsize_t *, uint32_t *, void *) __asm__("H5Dread_chunk")
    __attribute__((weak));
herr_t read_chunk_2(hid_t, hid_t, const hsize_t *, uint32_t *, void *, size_t *) __asm__("H5Dread_chunk2")
    __attribute__((weak));

herr_t glue_read_chunk(hid_t dataset, const hsize_t *start, uint32_t *filter_mask, void *buffer, size_t size)
{
    return read_chunk_2 ? read_chunk_2(dataset, H5P_DEFAULT, start, filter_mask, buffer, &size)
                        : read_chunk_1(dataset, H5P_DEFAULT, start, filter_mask, buffer);
}

hid_t decode_type_1(const void *) __asm__("H5Tdecode") __attribute__((weak));
hid_t decode_type_2(const void *, size_t) __asm__("H5Tdecode2") __attribute__((weak));

hid_t glue_decode_type(const void *buffer, size_t size)
{
    return decode_type_2 ? decode_type_2(buffer, size) : decode_type_1(buffer);
}

void glue_quietly(void (*body)(void *), void *data){/* clang-format off */
    H5E_BEGIN_TRY { body(data); } H5E_END_TRY
/* clang-format on */
}

#ifdef H5_HAVE_PARALLEL
#ifdef GLUE_WEAK
WEAK(MPI_Initialized)
WEAK(MPI_Comm_rank)
WEAK(MPI_Comm_size)
WEAK(MPI_Send)
WEAK(MPI_Probe)
WEAK(MPI_Get_count)
WEAK(MPI_Recv)
WEAK(MPI_Finalize)
#ifdef OPEN_MPI
/* MPI_COMM_WORLD and MPI_BYTE expand to these. */
WEAK(ompi_mpi_comm_world)
WEAK(ompi_mpi_byte)
#endif
#endif
#define MPI_RESULT(calls, result) ((calls) == MPI_SUCCESS ? (result) : -1)

int glue_mpi_get_world(int *rank, int *rank_count)
{
    int (*volatile get_is_initialized)(int *) = MPI_Initialized;
    int is_initialized = 0;
    if (!get_is_initialized || get_is_initialized(&is_initialized) != MPI_SUCCESS || !is_initialized)
        return 0;
    return MPI_RESULT(MPI_Comm_rank(MPI_COMM_WORLD, rank) || MPI_Comm_size(MPI_COMM_WORLD, rank_count), 1);
}

int glue_mpi_send(int rank, const void *message, int length)
{
    return MPI_RESULT(MPI_Send(message, length, MPI_BYTE, rank, 0, MPI_COMM_WORLD), 0);
}

int glue_mpi_probe(int *rank)
{
    MPI_Status status;
    int length = 0;
    if (MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status) != MPI_SUCCESS)
        return -1;
    *rank = status.MPI_SOURCE;
    return MPI_RESULT(MPI_Get_count(&status, MPI_BYTE, &length), length);
}

int glue_mpi_receive(int rank, void *message, int length)
{
    return MPI_RESULT(MPI_Recv(message, length, MPI_BYTE, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), 0);
}

int glue_mpi_finalize(void)
{
    return MPI_RESULT(MPI_Finalize(), 0);
}
#else
/* Stubs for a serial HDF5. Because glue_mpi_get_world returns 0, the Rust code never calls the others. */
/* clang-format off */
#pragma GCC diagnostic ignored "-Wunused-parameter"
int glue_mpi_get_world(int *rank, int *rank_count) { return 0; }
int glue_mpi_send(int rank, const void *message, int length) { return -1; }
int glue_mpi_probe(int *rank) { return -1; }
int glue_mpi_receive(int rank, void *message, int length) { return -1; }
int glue_mpi_finalize(void) { return -1; }
/* clang-format on */
#endif
