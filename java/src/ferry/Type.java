package ferry;

/** The type of a tensor's elements, in the order of ferry_type. */
public enum Type {
    FLOAT32,
    FLOAT16,
    INT32,
    UINT8,
    INT64,
    STRING,
    BOOL,
    INT16,
    COMPLEX64,
    INT8,
    FLOAT64,
    COMPLEX128,
    UINT64,
    RESOURCE,
    VARIANT,
    UINT32,
    UINT16,
    INT4,
    BFLOAT16,
    INT2,
    UINT4,
    FLOAT8_E4M3FN,
    FLOAT8_E5M2
}
