#include "opencl/device/program.h"

#include <stdio.h>
#include <string.h>

enum { PARTS = 6 };

static const char *source_text(const char *name) {
    const kernel_source *source = kernel_sources;
    while (source->name && strcmp(source->name, name) != 0)
        source++;
    return source->text;
}

static void discard_handle(program *made) {
    if (made->handle)
        driver.clReleaseProgram(made->handle);
    made->handle = NULL;
}

static cl_int build(const device *self, const program *made) {
    return driver.clBuildProgram(made->handle, 1, &self->id, made->options, NULL, NULL);
}

static bool load_binary(const device *self, program *made) {
    size_t bytes = 0;
    void *binary = self->host->load_cached(self->host, made->key, &bytes);
    if (!binary)
        return false;
    const unsigned char *binaries[] = {binary};
    made->handle =
        driver.clCreateProgramWithBinary(self->context, 1, &self->id, &bytes, binaries, NULL, NULL);
    if (made->handle && build(self, made) != CL_SUCCESS)
        discard_handle(made);
    self->host->release(self->host, binary);
    return made->handle != NULL;
}

static void save_binary(const device *self, const program *made) {
    const ferry_host *host = self->host;
    size_t bytes = 0;
    if (!host->cache_folder(host) ||
        driver.clGetProgramInfo(made->handle, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes,
                                NULL) ||
        !bytes)
        return;
    void *binary = host->allocate(host, bytes);
    if (!binary)
        return;
    if (!driver.clGetProgramInfo(made->handle, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL))
        host->save_cached(host, made->key, binary, bytes);
    host->release(host, binary);
}

static ferry_status report_build_failure(const device *self, const program *made, cl_int code) {
    const ferry_host *host = self->host;
    size_t bytes = 0;
    driver.clGetProgramBuildInfo(made->handle, self->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = device_host_memory(self, bytes + 1);
    if (!log)
        return FERRY_NO_MEMORY;
    driver.clGetProgramBuildInfo(made->handle, self->id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    host->log(host, FERRY_LOG_DEBUG, "the build log of %s: %s", made->name, log);
    const char *line = strstr(log, "error");
    while (line && line > log && line[-1] != '\n')
        line--;
    if (!line)
        line = log + strspn(log, " \r\n");
    ferry_status status = host->fail(host, FERRY_BACKEND_ERROR,
                                     "the kernel %s failed to build (OpenCL error %d): %.*s",
                                     made->name, code, (int)strcspn(line, "\r\n"), line);
    host->release(host, log);
    return status;
}

static ferry_status compile(const device *self, program *made, const char *parts[PARTS]) {
    self->host->log(self->host, FERRY_LOG_INFO, "compiling the kernel %s with %s", made->name,
                    made->options);
    cl_int code = CL_SUCCESS;
    made->handle = driver.clCreateProgramWithSource(self->context, PARTS, parts, NULL, &code);
    FERRY_TRY(device_check(self, code, "clCreateProgramWithSource"));
    code = build(self, made);
    if (code != CL_SUCCESS)
        return report_build_failure(self, made, code);
    save_binary(self, made);
    return FERRY_OK;
}

/* A kernel that needs many registers may allow a smaller group than the device does. */
static ferry_status read_group_limit(const device *self, program *made) {
    cl_int code = CL_SUCCESS;
    cl_kernel kernel = driver.clCreateKernel(made->handle, made->name, &code);
    FERRY_TRY(device_check(self, code, "clCreateKernel"));
    size_t limit = 0;
    code = driver.clGetKernelWorkGroupInfo(kernel, self->id, CL_KERNEL_WORK_GROUP_SIZE,
                                           sizeof limit, &limit, NULL);
    driver.clReleaseKernel(kernel);
    made->max_group = self->max_group;
    while (made->max_group > 1 && made->max_group > limit)
        made->max_group /= 2;
    return device_check(self, code, "clGetKernelWorkGroupInfo");
}

/* What the kernels of one family share, by the start of their names. */
static const char *family_text(const char *name) {
    static const char *const families[][2] = {{"product_", "product"}, {"fours_", "fours"},
                                              {"typed_", "typed"},     {"integer_", "typed"},
                                              {"narrow_", "typed"},    {"attention", "typed"}};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (strncmp(name, families[i][0], strlen(families[i][0])) == 0)
            return source_text(families[i][1]);
    return "\n";
}

static ferry_status make_program(const device *self, program *made) {
    bool has_functions = strstr(made->options, "-DFAMILY") || strstr(made->options, "-DCHAIN");
    const char *parts[PARTS] = {
        source_text("params"),   source_text("typed_params"),
        source_text("common"),   has_functions ? source_text("functions") : "\n",
        family_text(made->name), source_text(made->name)};
    made->key = hash_text(self, self->identity, made->options);
    for (int i = 0; i < PARTS; i++)
        made->key = hash_text(self, made->key, parts[i]);
    if (!load_binary(self, made))
        FERRY_TRY(compile(self, made, parts));
    return read_group_limit(self, made);
}

ferry_status find_program(device *self, const char *name, bool half, const char *defines,
                          const program **found) {
    program wanted = {.next = self->programs, .name = name, .half = half};
    snprintf(wanted.options, sizeof wanted.options, "-w -DHALF=%d -DVECTOR=%d -DSERIAL=%d %s", half,
             self->vector, self->serial, defines);
    for (*found = self->programs; *found; *found = (*found)->next)
        if (strcmp((*found)->name, name) == 0 && strcmp((*found)->options, wanted.options) == 0)
            return FERRY_OK;

    ferry_status status = make_program(self, &wanted);
    program *kept = status == FERRY_OK ? device_host_memory(self, sizeof *kept) : NULL;
    if (!kept) {
        discard_handle(&wanted);
        return status == FERRY_OK ? FERRY_NO_MEMORY : status;
    }
    *kept = wanted;
    *found = self->programs = kept;
    return FERRY_OK;
}

void release_programs(device *self) {
    while (self->programs) {
        program *first = self->programs;
        self->programs = first->next;
        discard_handle(first);
        self->host->release(self->host, first);
    }
}
