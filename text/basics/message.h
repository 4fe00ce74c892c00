/* Describes protobuf messages to protobuf-c, so that a build needs no generator. A message's fields
 * are a macro of rows F(message, kind, name, number, type), by rising number. All are optional. */
#ifndef FERRY_TEXT_BASICS_MESSAGE_H
#define FERRY_TEXT_BASICS_MESSAGE_H

#include <protobuf-c/protobuf-c.h>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MESSAGE_MEMBER(message, kind, name, number, type) MEMBER_##kind(name, type)
#define MEMBER_ONE(name, type)                                                                     \
    protobuf_c_boolean has_##name;                                                                 \
    MESSAGE_TYPE_##type name;
#define MEMBER_TEXT(name, type) char *name;
#define MEMBER_MANY(name, type)                                                                    \
    size_t n_##name;                                                                               \
    MESSAGE_TYPE_##type *name;
#define MEMBER_PART(name, type) type *name;
#define MEMBER_PARTS(name, type)                                                                   \
    size_t n_##name;                                                                               \
    type **name;
#define MESSAGE_TYPE_INT32 int32_t
#define MESSAGE_TYPE_FLOAT float
#define MESSAGE_TYPE_STRING char *
#define MESSAGE_TYPE_BYTES ProtobufCBinaryData

#define MESSAGE_FIELD(message, kind, name, number, type)                                           \
    {#name, number, FIELD_##kind(message, name, type)},
#define FIELD_ONE(message, name, type)                                                             \
    PROTOBUF_C_LABEL_OPTIONAL, PROTOBUF_C_TYPE_##type, offsetof(message, has_##name),              \
        offsetof(message, name)
#define FIELD_TEXT(message, name, type)                                                            \
    PROTOBUF_C_LABEL_OPTIONAL, PROTOBUF_C_TYPE_STRING, 0, offsetof(message, name)
#define FIELD_MANY(message, name, type)                                                            \
    PROTOBUF_C_LABEL_REPEATED, PROTOBUF_C_TYPE_##type, offsetof(message, n_##name),                \
        offsetof(message, name)
#define FIELD_PART(message, name, type)                                                            \
    PROTOBUF_C_LABEL_OPTIONAL, PROTOBUF_C_TYPE_MESSAGE, 0, offsetof(message, name),                \
        &type##_descriptor
#define FIELD_PARTS(message, name, type)                                                           \
    PROTOBUF_C_LABEL_REPEATED, PROTOBUF_C_TYPE_MESSAGE, offsetof(message, n_##name),               \
        offsetof(message, name), &type##_descriptor

#define MESSAGE_PLACE(message, kind, name, number, type) message##_place_of_##name,
#define MESSAGE_RANGE(message, kind, name, number, type) {number, message##_place_of_##name},

#define DECLARE_MESSAGE(message, FIELDS)                                                           \
    typedef struct message {                                                                       \
        ProtobufCMessage base;                                                                     \
        FIELDS(MESSAGE_MEMBER, message)                                                            \
    } message;                                                                                     \
    extern const ProtobufCMessageDescriptor message##_descriptor;

/* Each field is a range of numbers by itself. */
#define DEFINE_MESSAGE(message, FIELDS)                                                            \
    enum { FIELDS(MESSAGE_PLACE, message) message##_count };                                       \
    const ProtobufCMessageDescriptor message##_descriptor = {                                      \
        .magic = PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC,                                             \
        .name = #message,                                                                          \
        .sizeof_message = sizeof(message),                                                         \
        .n_fields = message##_count,                                                               \
        .fields = (const ProtobufCFieldDescriptor[]){FIELDS(MESSAGE_FIELD, message)},              \
        .n_field_ranges = message##_count,                                                         \
        .field_ranges =                                                                            \
            (const ProtobufCIntRange[]){FIELDS(MESSAGE_RANGE, message){0, message##_count}}};

/* NULL if the bytes are corrupt, or without memory. */
#define MESSAGE_READ(message, data, bytes)                                                         \
    ((message *)protobuf_c_message_unpack(&message##_descriptor, NULL, bytes,                      \
                                          (const uint8_t *)(data)))
// NOLINTEND(bugprone-macro-parentheses)

static inline void message_release(void *message) {
    protobuf_c_message_free_unpacked(message, NULL);
}

#endif
