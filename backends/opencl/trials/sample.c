#include "opencl/trials/sample.h"

#include "opencl/steps/half.h"

#include <math.h>

enum {
    BLOCK_HEADER = 64,
    LARGEST_KNOWN_CONSTANT = 1024, /* see ferry_backend.reads_constants_late */
};

void *sample_allocate(sample *self, size_t bytes) {
    char *block = device_host_memory(self->step->step.device, bytes + BLOCK_HEADER);
    if (!block)
        return NULL;
    memcpy(block, &self->blocks, sizeof self->blocks);
    self->blocks = block;
    return block + BLOCK_HEADER;
}

void sample_close(sample *self) {
    while (self->blocks) {
        void *block = self->blocks;
        memcpy(&self->blocks, block, sizeof self->blocks);
        self->host->release(self->host, block);
    }
}

sampled *sample_find(const sample *self, int32_t id) {
    for (int32_t i = 0; i < self->count; i++)
        if (self->tensors[i].id == id)
            return &self->tensors[i];
    return NULL;
}

const ferry_node *sample_node(const sample *self, int32_t index) {
    return self->step->partition->nodes[self->step->nodes[index]];
}

static ferry_status add_tensor(sample *self, int32_t id, bool is_given) {
    if (id == FERRY_NO_TENSOR || sample_find(self, id))
        return FERRY_OK;
    const ferry_tensor *tensor = self->step->partition->tensors[id];
    sampled *made = &self->tensors[self->count++];
    *made = (sampled){id, *tensor, *tensor};
    made->plain.layout = FERRY_NHWC;
    if (tensor->data && tensor->type != FERRY_FLOAT32 && !tensor->is_variable) {
        made->given = made->expected = (void *)tensor->data;
        return FERRY_OK;
    }
    if (tensor->type == FERRY_FLOAT16)
        made->plain.type = FERRY_FLOAT32;
    size_t bytes = ferry_tensor_bytes(&made->plain);
    made->expected = sample_allocate(self, bytes);
    if (is_given && made->expected)
        made->given = tensor->is_variable ? sample_allocate(self, bytes) : made->expected;
    if (tensor->data)
        made->stored.data = made->plain.data = made->given;
    return made->expected && (made->given || !is_given) ? FERRY_OK : FERRY_NO_MEMORY;
}

static ferry_status add_tensors(sample *self, const int32_t *ids, int32_t count, bool is_given) {
    for (int32_t i = 0; i < count; i++)
        FERRY_TRY(add_tensor(self, ids[i], is_given));
    return FERRY_OK;
}

static ferry_status add_node(sample *self, const ferry_node *node) {
    const ferry_operator *op = node->op;
    if (op) {
        FERRY_TRY(add_tensors(self, op->inputs, op->input_count, true));
        FERRY_TRY(add_tensors(self, op->outputs, op->output_count, false));
    }
    FERRY_TRY(add_tensors(self, node->reads, node->read_count, true));
    return add_tensors(self, node->writes, node->write_count, false);
}

ferry_status sample_open(sample *self) {
    size_t room = 0;
    for (int32_t i = 0; i < self->step->node_count; i++) {
        const ferry_node *node = sample_node(self, i);
        room += (size_t)node->read_count + node->write_count;
        room += node->op ? (size_t)node->op->input_count + node->op->output_count : 0;
    }
    self->tensors = sample_allocate(self, room * sizeof *self->tensors);
    if (!self->tensors)
        return FERRY_NO_MEMORY;
    for (int32_t i = 0; i < self->step->node_count; i++)
        FERRY_TRY(add_node(self, sample_node(self, i)));
    return FERRY_OK;
}

/* Marsaglia's xorshift. */
static uint32_t next_random(sample *self) {
    self->random ^= self->random << 13;
    self->random ^= self->random >> 17;
    return self->random ^= self->random << 5;
}

float sample_number(sample *self) {
    uint32_t bits = next_random(self);
    return (0.25F + 0.75F * (float)(bits >> 14) * 0x1p-18F) * (float)(1 - (int)(bits & 2U));
}

/* Small constants keep their values, which may be a mask's or a divisor's. Large ones are made as
 * small as trained weights are, so that their sums do not all saturate an activation. */
static void fill_floats(sample *self, const sampled *each, value_range range) {
    const ferry_tensor *real = self->step->partition->tensors[each->id];
    size_t count = ferry_tensor_elements(real);
    float *values = each->given, scale = 1;
    bool is_known = real->data && count <= LARGEST_KNOWN_CONSTANT;
    if (real->data && real->shape.rank > 1 && real->shape.dims[0] > 1)
        scale = sqrtf((float)real->shape.dims[0] / (float)count);
    for (size_t i = 0; i < count; i++) {
        float value = is_known ? ((const float *)real->data)[i] : sample_number(self) * scale;
        value = range == ANY_VALUES || real->data ? value : fabsf(value);
        values[i] = self->step->half ? from_half(to_half(value)) : value;
    }
}

static bool is_unsigned(ferry_type type) {
    return type == FERRY_UINT8 || type == FERRY_BOOL;
}

/* What is not quantised may be an index, and stays small. */
static void fill_integers(sample *self, const sampled *each, value_range range) {
    const ferry_tensor *tensor = &each->plain;
    size_t width = ferry_type_bits(tensor->type) / 8;
    int64_t low = 0, high = tensor->type == FERRY_BOOL ? 1 : 3;
    if (tensor->quantization.count && width <= 2) {
        int64_t span = (int64_t)1 << 8 * width, least = is_unsigned(tensor->type) ? 0 : -span / 2;
        int64_t zero = tensor->quantization.zero_points[0];
        low = range == ANY_VALUES ? zero - span / 4 : zero + 1;
        high = zero + span / 4 < least + span ? zero + span / 4 : least + span - 1;
        low = low < least ? least : low > high ? high : low;
    } else if (range != ANY_VALUES) {
        low = high = range == POSITIVE_VALUES;
    }
    for (size_t i = 0, count = ferry_tensor_elements(tensor); i < count; i++) {
        int64_t value = low + next_random(self) % (uint32_t)(high - low + 1);
        memcpy((char *)each->given + i * width, &value, width); /* little-endian, as files are */
    }
}

void sample_fill(sample *self, value_range range) {
    for (sampled *each = self->tensors; each < self->tensors + self->count; each++) {
        if (!each->given || each->given == self->step->partition->tensors[each->id]->data)
            continue;
        (each->plain.type == FERRY_FLOAT32 ? fill_floats : fill_integers)(self, each, range);
        if (each->expected != each->given)
            memcpy(each->expected, each->given, ferry_tensor_bytes(&each->plain));
    }
}

static void convert(const sampled *self, const char *from, char *to, bool stores) {
    const ferry_tensor *tensor = &self->stored;
    bool is_half = tensor->type != self->plain.type, is_planar = !ferry_tensor_is_row_major(tensor);
    if (!is_half && !is_planar) {
        memcpy(to, from, ferry_tensor_bytes(tensor));
        return;
    }
    size_t count = ferry_tensor_elements(tensor), width = ferry_type_bits(tensor->type) / 8;
    size_t channels = is_planar ? (size_t)tensor->shape.dims[3] : 1;
    size_t pixels = is_planar ? count / channels / tensor->shape.dims[0] : count;
    for (size_t image = 0, plain = 0; image < count; image += pixels * channels)
        for (size_t pixel = 0; pixel < pixels; pixel++)
            for (size_t channel = 0; channel < channels; channel++, plain++) {
                size_t stored = image + channel * pixels + pixel;
                if (is_half && stores)
                    ((uint16_t *)to)[stored] = to_half(((const float *)from)[plain]);
                else if (is_half)
                    ((float *)to)[plain] = from_half(((const uint16_t *)from)[stored]);
                else
                    memcpy(to + (stores ? stored : plain) * width,
                           from + (stores ? plain : stored) * width, width);
            }
}

void sampled_store(const sampled *self, const void *plain, void *stored) {
    convert(self, plain, stored, true);
}

void sampled_load(const sampled *self, const void *stored, void *plain) {
    convert(self, stored, plain, false);
}

double sampled_value(const sampled *self, const void *plain, size_t index) {
    switch (ferry_type_bits(self->plain.type)) {
    case 8:
        return is_unsigned(self->plain.type) ? (double)((const uint8_t *)plain)[index]
                                             : (double)((const int8_t *)plain)[index];
    case 16:
        return ((const int16_t *)plain)[index];
    case 32:
        return self->plain.type == FERRY_FLOAT32 ? (double)((const float *)plain)[index]
                                                 : (double)((const int32_t *)plain)[index];
    default:
        return (double)((const int64_t *)plain)[index];
    }
}
