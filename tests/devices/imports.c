/* Imported memory. A memfd stands in for a dma-buf, and the calls that it would get are counted. */
#include "android/nativewindow.h"
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/sync_file.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static char syncs[64]; /* r and w start a read or a write; R and W end them */
static int sync_failure, fence_status;

#ifdef __GLIBC__
typedef unsigned long request_number;
#else
typedef int request_number;
#endif

/* The core is linked into this program, so it calls this one. */
int ioctl(int descriptor, request_number request, ...) { // NOLINT(readability-inconsistent-*)
    va_list list;
    va_start(list, request);
    void *argument = va_arg(list, void *);
    va_end(list);
    if ((uint32_t)request == (uint32_t)SYNC_IOC_FILE_INFO && fence_status) {
        ((struct sync_file_info *)argument)->status = fence_status;
        return 0;
    }
    if ((uint32_t)request != (uint32_t)DMA_BUF_IOCTL_SYNC)
        return (int)syscall(SYS_ioctl, descriptor, request, argument);
    uint64_t flags = ((struct dma_buf_sync *)argument)->flags;
    errno = sync_failure;
    if (sync_failure) {
        sync_failure = 0;
        return -1;
    }
    syncs[strlen(syncs)] =
        "rwRW"[!!(flags & DMA_BUF_SYNC_WRITE) + 2 * !!(flags & DMA_BUF_SYNC_END)];
    return (int)syscall(SYS_ioctl, descriptor, request, argument);
}

static void expect_syncs(const char *expected) {
    ck_assert_str_eq(syncs, expected);
    memset(syncs, 0, sizeof syncs);
}

/* x lies at 4 bytes, and y after it. */
enum { X_AT = 4, Y_AT = X_AT + BYTES };

static int make_memory(int middle) {
    int descriptor = memfd_create("frame", MFD_ALLOW_SEALING);
    ck_assert_int_eq(ftruncate(descriptor, Y_AT + BYTES), 0);
    ck_assert_int_eq(pwrite(descriptor, ramp(middle), BYTES, X_AT), BYTES);
    memset(syncs, 0, sizeof syncs);
    return descriptor;
}

static ferry_status import(ferry_context *context, const char *backend, ferry_handle handle,
                           ferry_tensor_buffer **buffer) {
    return ferry_tensor_buffer_import(context, backend, FERRY_FLOAT32, FERRY_SHAPE(COUNT), &handle,
                                      buffer, &test_error);
}

static ferry_handle dma_buf(int descriptor, size_t offset) {
    return FERRY_HANDLE(.kind = FERRY_HANDLE_DMA_BUF, .descriptor = descriptor, .offset = offset);
}

static ferry_handle hardware_buffer(AHardwareBuffer *buffer) {
    return FERRY_HANDLE(.kind = FERRY_HANDLE_HARDWARE_BUFFER, .object = buffer);
}

/* The session keeps both alive. */
static void bind_both(ferry_session *session, ferry_tensor_buffer *x, ferry_tensor_buffer *y) {
    ASSERT_OK(ferry_session_bind_input(session, 0, x, &test_error));
    ASSERT_OK(ferry_session_bind_output(session, 0, y, &test_error));
    ferry_tensor_buffer_destroy(x);
    ferry_tensor_buffer_destroy(y == x ? NULL : y);
}

TEST_LOOP(a_dma_buf_is_used_where_it_lies_or_else_mapped_and_synchronised, 4) {
    const char *backend = (const char *[]){"a", "b", "cpu", NULL}[iteration];
    int descriptors = count_entries("/proc/self/fd");
    pretend_pair pair = {{.kind = OWN_MEMORY, .imports = true}, {.kind = OWN_MEMORY}};
    ferry_options options = pretend_options(&pair, NULL);
    ferry_context *context = NULL;
    ASSERT_OK(ferry_context_create(&options, &context, &test_error));
    ferry_session *session = open_branches(&FERRY_OPTIONS(.context = context, .backends = backend));
    int memory = make_memory(12), lent = dup(memory);
    ferry_tensor_buffer *x = NULL, *y = NULL;
    ASSERT_OK(import(context, backend, dma_buf(lent, X_AT), &x));
    ASSERT_OK(import(context, backend, dma_buf(lent, Y_AT), &y));
    close(lent);
    ck_assert_pstr_eq(ferry_tensor_buffer_backend(x), iteration ? NULL : "a");
    bind_both(session, x, y);
    float result[COUNT];
    for (int middle = 12; middle < 14; middle++) {
        ck_assert_int_eq(pwrite(memory, ramp(middle), BYTES, X_AT), BYTES);
        ASSERT_OK(ferry_session_run(session, &test_error));
        expect_syncs(iteration ? "wrWR" : "");
        ck_assert_int_eq(pread(memory, result, BYTES, Y_AT), BYTES);
        expect_branches(result, middle);
    }
    ck_assert(iteration || pair.a.copies == 0);
    ck_assert(!ferry_session_output_data(session, 0) && !ferry_tensor_buffer_data(y));
    ASSERT_OK(ferry_tensor_buffer_write(x, ramp(3), BYTES, &test_error));
    ASSERT_OK(ferry_session_run(session, &test_error));
    ASSERT_OK(ferry_tensor_buffer_read(y, result, BYTES, &test_error));
    expect_syncs(iteration ? "wWwrWRrR" : "");
    expect_branches(result, 3);
    ferry_session_destroy(session);
    ferry_context_destroy(context);
    close(memory);
    ck_assert_int_eq(count_entries("/proc/self/fd"), descriptors);
}

TEST(an_interrupted_sync_is_repeated_and_a_failed_one_fails_the_run) {
    ferry_options options = test_options("cpu");
    ferry_session *session = open_branches(&options);
    int memory = make_memory(1);
    ferry_tensor_buffer *x = NULL;
    ASSERT_OK(import(NULL, NULL, dma_buf(memory, X_AT), &x));
    bind_both(session, x, NULL);
    sync_failure = EINTR;
    ASSERT_OK(ferry_session_run(session, &test_error));
    expect_syncs("rR");
    expect_branches(ferry_session_output_data(session, 0), 1);
    sync_failure = EIO;
    ASSERT_FAILS(ferry_session_run(session, &test_error), FERRY_IO_ERROR, "cannot synchronise");
    ck_assert_ptr_null(ferry_session_output_data(session, 0));
    ferry_session_destroy(session);
    close(memory);
}

TEST(a_sync_file_that_reports_an_error_fails_the_run) {
    ferry_options options = test_options("cpu");
    ferry_session *session = open_branches(&options);
    set_random_inputs(session, 1);
    int fence = eventfd(1, 0);
    fence_status = -EIO;
    ASSERT_OK(ferry_session_start(session, &FERRY_START(.fence_count = 1, .fences = &fence),
                                  &test_error));
    ASSERT_FAILS(ferry_session_wait(session, &test_error), FERRY_BAD_DATA, "fence 0 has failed");
    fence_status = 0;
    ferry_session_destroy(session);
    close(fence);
}

TEST(memory_that_does_not_fit_or_cannot_be_written_is_refused) {
    int memory = make_memory(8);
    ferry_tensor_buffer *buffer = NULL;
    ASSERT_FAILS(import(NULL, NULL, dma_buf(memory, Y_AT + 4), &buffer), FERRY_BAD_ARGUMENT,
                 "past its end");
    ASSERT_FAILS(import(NULL, NULL, dma_buf(memory, SIZE_MAX - 3), &buffer), FERRY_BAD_ARGUMENT,
                 "past its end");
    ASSERT_FAILS(import(NULL, NULL, dma_buf(memory, 2), &buffer), FERRY_BAD_ARGUMENT, "aligned");
    ASSERT_FAILS(import(NULL, NULL, dma_buf(1 << 20, 0), &buffer), FERRY_BAD_ARGUMENT,
                 "cannot map");
    ASSERT_FAILS(import(NULL, NULL, FERRY_HANDLE(), &buffer), FERRY_BAD_ARGUMENT, "no known kind");
    ASSERT_FAILS(import(NULL, "cpu", dma_buf(memory, 0), &buffer), FERRY_BAD_ARGUMENT, "context");
    ferry_context *context = NULL;
    ferry_options options = test_options("cpu");
    ASSERT_OK(ferry_context_create(&options, &context, &test_error));
    ASSERT_FAILS(
        import(context, "cpu", FERRY_HANDLE(.kind = FERRY_HANDLE_NATIVE, .object = syncs), &buffer),
        FERRY_UNSUPPORTED, "cpu imports no memory");
    ferry_context_destroy(context);

    ck_assert_int_eq(fcntl(memory, F_ADD_SEALS, F_SEAL_WRITE), 0);
    ferry_status status = import(NULL, NULL, dma_buf(memory, X_AT), &buffer);
    close(memory);
    SKIP_UNLESS(status == FERRY_OK, "a kernel that maps a sealed memfd for reading");
    ferry_session *session = open_branches(&options);
    ASSERT_FAILS(ferry_session_bind_output(session, 0, buffer, &test_error), FERRY_BAD_ARGUMENT,
                 "write");
    ASSERT_FAILS(ferry_tensor_buffer_write(buffer, ramp(0), BYTES, &test_error), FERRY_BAD_ARGUMENT,
                 "write");
    bind_both(session, buffer, NULL);
    ASSERT_OK(ferry_session_run(session, &test_error));
    expect_branches(ferry_session_output_data(session, 0), 8);
    ferry_session_destroy(session);
}

enum { BLOB = 0x21, RGBA8 = 1, YUV = 0x23, READ_OFTEN = 3, WRITE_OFTEN = 0x30, GPU_DATA = 1 << 24 };

/* The second time, one buffer is the input and the output. */
TEST_LOOP(a_hardware_buffer_is_locked_once_for_each_run_wherever_it_then_lies, 2) {
    AHardwareBuffer in = {{BYTES, 1, 1, BLOB, READ_OFTEN | WRITE_OFTEN | GPU_DATA}};
    AHardwareBuffer out = {{8, 8, 1, RGBA8, READ_OFTEN | WRITE_OFTEN, .stride = 8}};
    AHardwareBuffer_acquire(&in);
    ferry_options options = test_options("cpu");
    options.check_backends = false;
    ferry_session *session = open_branches(&options);
    ferry_tensor_buffer *x = NULL, *y = NULL;
    ASSERT_OK(import(NULL, NULL, hardware_buffer(&in), &x));
    if (iteration == 0)
        ASSERT_OK(import(NULL, NULL, hardware_buffer(&out), &y));
    bind_both(session, x, y ? y : x);
    for (int run = 1; run <= 3; run++) {
        memcpy(in.values, ramp(10 * run), BYTES);
        ASSERT_OK(ferry_session_run(session, &test_error));
        expect_branches(y ? out.values : in.values, 10 * run);
        ck_assert(in.locks == run && in.references == 2 && !in.locked_for && !out.locked_for);
    }
    ferry_session_destroy(session);
    ck_assert(in.references == 1 && out.references == 0);
}

TEST_LOOP(a_hardware_buffer_that_holds_no_dense_tensor_is_refused, 4) {
    static const struct {
        AHardwareBuffer_Desc description;
        const char *words;
    } cases[] = {{{BYTES - 1, 1, 1, BLOB, READ_OFTEN}, "past its end"},
                 {{BYTES, 1, 1, BLOB, GPU_DATA}, "CPU usage"},
                 {{8, 8, 1, RGBA8, READ_OFTEN, .stride = 16}, "gaps"},
                 {{64, 64, 1, YUV, READ_OFTEN, .stride = 64}, "BLOB"}};
    AHardwareBuffer refused = {cases[iteration].description};
    ferry_tensor_buffer *buffer = NULL;
    ASSERT_FAILS(import(NULL, NULL, hardware_buffer(&refused), &buffer), FERRY_BAD_ARGUMENT,
                 cases[iteration].words);
    ck_assert(!buffer && refused.references == 0);
}
